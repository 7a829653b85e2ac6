// The end of a convolution's tile: scale, bias, addend, rounding, and the moments for the norm that follows.
#pragma once

#include <headroom/kernels/resunet/conv_tiles.cuh>

namespace headroom::kernels::resunet {

/// Two channels' sums of values and of squares, added to memory only when a thread moves on to other channels.
class RunningMoments {
 public:
  __device__ void add(double* place, const float (&tile)[4]) {
    if (place != place_) flush();
    place_ = place;
#pragma unroll
    for (int i = 0; i < 4; ++i) {  // the four lanes that share channels keep one figure each
      const float sum = warp_sum<4>(tile[i]);
      if (threadIdx.x % 4 == i) mine_ += sum;
    }
  }
  __device__ void flush() {
    if (place_ != nullptr) atomicAdd(place_ + threadIdx.x % 4, mine_);
    mine_ = 0;
  }

 private:
  double* place_ = nullptr;
  double mine_ = 0;
};

/// A thread has two channels of two columns in every row.
template <class Out, int Rows>
__device__ __forceinline__ void write_tile(const float (&sum)[4 * Rows], const ConvTiles& p, const Corner& corner,
                                           RunningMoments& moments) {
  using Pair = Pack<Out, 2>;
  const int product_row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = corner.column + threadIdx.x % 4 * 2;
  const int channel = p.layout.output_of(corner.channel, product_row);
  const int plane = corner.plane + p.layout.plane_of(product_row);
  const bool dense = p.to.spread == 0, live = channel < p.to.channels && plane < p.extent.plane;
  const int rows[2] = {live && column < p.extent.column ? p.extent.row - corner.row : 0,
                       live && column + 1 < p.extent.column && dense ? p.extent.row - corner.row : 0};
  const auto has = [&](int row, int side) { return row < rows[side] && (row % 2 == 0 || dense); };
  const auto advance = [&](Pair*& place, int row) { place += row % 2 == 1 || dense ? p.to.row_stride / 2 : 0; };
  const Index across = p.to.column_stride / 2;
  const Index first = p.to.offset(corner.item, column, plane) + (corner.row >> p.to.spread) * p.to.row_stride + channel;
  Pair* written = static_cast<Pair*>(p.output.data) + first / 2;
  const float unit = unit_of(p.input.peak) * unit_of(p.filter_peak);
  float bias[2], totals[4]{};
#pragma unroll
  for (int c = 0; c < 2; ++c) {
    bias[c] = p.output.bias != nullptr && channel + c < p.layout.outputs ? p.output.bias[channel + c] : 0;
  }

  constexpr int rows_at_once = (Rows == 16 ? 32 : 8) / sizeof(Out);  // as many addends as there are registers for
#pragma unroll
  for (int start = 0; start < Rows; start += rows_at_once) {
    Pair added[rows_at_once][2]{};
    if (p.output.adds) {
      Pair* read = written;
#pragma unroll
      for (int i = 0; i < rows_at_once; advance(read, i++)) {
        if (has(start + i, 0)) added[i][0] = read[0];
        if (has(start + i, 1)) added[i][1] = read[across];
      }
    }
#pragma unroll
    for (int i = 0; i < rows_at_once; advance(written, i++)) {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        Pack<float, 2> value = convert<float>(added[i][side]);
#pragma unroll
        for (int c = 0; c < 2; ++c) value[c] += fmaf(sum[4 * (start + i) + 2 * c + side], unit, bias[c]);
        const Pair rounded = convert<Out>(value);
        if (!has(start + i, side)) continue;
        written[side * across] = rounded;
        value = convert<float>(rounded);  // the norm must fit the values that it will read
#pragma unroll
        for (int c = 0; c < 2; ++c) {
          totals[2 * c] += value[c];
          totals[2 * c + 1] += value[c] * value[c];
        }
      }
    }
  }
  if (p.output.moments == nullptr) return;
  double* const place = p.output.moments + 2 * (Index{corner.item} * p.to.channels + channel);
  moments.add(channel < p.to.channels ? place : nullptr, totals);
}

}  // namespace headroom::kernels::resunet
