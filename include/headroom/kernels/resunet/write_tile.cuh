// The end of a convolution's tile: scale, bias, rounding, and the moments for the norm that follows.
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

/// Hopper adds in memory, where a load would wait behind all the copies in flight.
template <bool Hopper, class Out>
__device__ __forceinline__ void add_to(Pack<Out, 2>* place, const Pack<float, 2>& value) {
  const Pack<Out, 2> rounded = convert<Out>(value);
  if constexpr (!Hopper) {
    const Pack<float, 2> before = convert<float>(*place);
    *place = convert<Out>(Pack<float, 2>{before[0] + value[0], before[1] + value[1]});
  } else if constexpr (std::is_same_v<Out, float>) {
    asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(place), "f"(value[0]), "f"(value[1]));
  } else if constexpr (std::is_same_v<Out, Bf16>) {
    asm volatile("red.global.add.noftz.bf16x2 [%0], %1;" ::"l"(place), "r"(reinterpret_cast<const unsigned&>(rounded)));
  } else {
    asm volatile("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(place), "r"(reinterpret_cast<const unsigned&>(rounded)));
  }
}

/// A thread has two channels of two columns in every row.
template <class Out, int Rows, bool Hopper>
__device__ __forceinline__ void write_tile(const float (&sum)[4 * Rows], const ConvTiles& p, const Corner& corner,
                                           RunningMoments& moments) {
  using Pair = Pack<Out, 2>;
  const int product_row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = corner.column + threadIdx.x % 4 * 2;
  const int channel = p.layout.output_of(corner.channel, product_row);
  const int plane = corner.plane + p.layout.plane_of(product_row);
  const bool dense = p.to.spread == 0, live = channel < p.to.channels && plane < p.extent.plane;
  const int rows[2] = {live && column < p.extent.column ? p.extent.row - corner.row : 0,
                       live && column + 1 < p.extent.column && dense ? p.extent.row - corner.row : 0};
  const Index first = p.to.offset(corner.item, column, plane) + (corner.row >> p.to.spread) * p.to.row_stride + channel;
  const float unit = unit_of(p.input_peak) * unit_of(p.filter_peak);
  float bias[2];
#pragma unroll
  for (int c = 0; c < 2; ++c) {
    bias[c] = p.output.bias != nullptr && channel + c < p.layout.outputs ? p.output.bias[channel + c] : 0;
  }
  const auto for_each_pair = [&](auto visit) {
    Pair* place = static_cast<Pair*>(p.output.data) + first / 2;
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      if (row % 2 == 1 && !dense) continue;
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const float* pair = sum + 4 * row + side;
        if (row >= rows[side]) continue;
        visit(place + side * (p.to.column_stride / 2),
              Pack<float, 2>{fmaf(pair[0], unit, bias[0]), fmaf(pair[2], unit, bias[1])});
      }
      place += p.to.row_stride / 2;
    }
  };
  if (p.output.adds)
    return for_each_pair([](Pair* place, const Pack<float, 2>& value) { add_to<Hopper>(place, value); });

  float totals[4]{};
  for_each_pair([&](Pair* place, Pack<float, 2> value) {
    const Pair rounded = convert<Out>(value);
    *place = rounded;
    value = convert<float>(rounded);  // the norm must fit the values that it will read
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      totals[2 * c] += value[c];
      totals[2 * c + 1] += value[c] * value[c];
    }
  });
  if (p.output.moments == nullptr) return;
  double* const place = p.output.moments + 2 * (Index{corner.item} * p.to.channels + channel);
  moments.add(channel < p.to.channels ? place : nullptr, totals);
}

}  // namespace headroom::kernels::resunet
