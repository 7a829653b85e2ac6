// The direct convolution, and with a flipped filter its input's gradient.
// A warpgroup sums 64 output channels x (8 columns x `Rows` voxels). The filter is the left factor, and comes straight
// from the cache into registers. The right factor is a slab, which each tap reads from a shifted address.
#pragma once

#include <headroom/kernels/resunet/pack_filter.cuh>

namespace headroom::kernels::resunet {

struct ConvolveArguments {
  Axes extent, tiles;
  int tile_count, plane_step;
  bool periodic, writes_float;
  Volume from, to;
  FilterLayout layout;
  Operand input;
  const uint4* factors;
  const float* filter_peak;
  Destination output;

  /// `channel` is the output tile. Blocks that run together take neighbouring planes, and so share their input.
  [[nodiscard]] __device__ Corner corner_of(unsigned tile, int rows) const {
    const auto take = [&](unsigned count) {
      const int index = tile % count;
      tile /= count;
      return index;
    };
    Corner corner;
    corner.channel = take(layout.output_tiles());
    corner.plane = take(tiles.plane) * plane_step;
    corner.column = take(tiles.column) * tile_columns;
    corner.row = take(tiles.row) * rows;
    corner.item = tile;
    return corner;
  }
};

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

template <class Out, int Rows>
__device__ __forceinline__ void write_tile(const float (&sum)[4 * Rows], const ConvolveArguments& p,
                                           const Corner& corner, RunningMoments& moments) {
  const int thread = threadIdx.x % 128, spread = p.to.spread;
  const int channel = p.layout.output_of(corner.channel, thread), plane = corner.plane + p.layout.plane_of(thread);
  const int column = corner.column + threadIdx.x / 128 * 8 + thread % 4 * 2;
  const bool live = channel < p.to.channels && plane < p.extent.plane;
  // How many rows each of this thread's two columns has.
  const int rows[2] = {live && column < p.extent.column ? p.extent.row - corner.row : 0,
                       live && column + 1 < p.extent.column && spread == 0 ? p.extent.row - corner.row : 0};
  const Index first = p.to.offset(corner.item, column, plane) + (corner.row >> spread) * p.to.row_stride + channel;
  const auto has = [&](int row, int side) { return row < rows[side] && (row & spread) == 0; };
  const auto at = [&](int row, int side) { return (row >> spread) * p.to.row_stride + side * p.to.column_stride; };
  Out* const output = static_cast<Out*>(p.output.data) + first;
  const Out* const addend = static_cast<const Out*>(p.output.addend) + first;
  const float unit = unit_of(p.input.peak) * unit_of(p.filter_peak);
  float bias[2], totals[4]{};
#pragma unroll
  for (int i = 0; i < 2; ++i)
    bias[i] = p.output.bias && channel + i < p.layout.outputs ? p.output.bias[channel + i] : 0;

  constexpr int rows_at_once = Rows % 8 == 0 ? 8 : Rows / 4 * (Rows < 28 ? 2 : 1);  // their addends load together
#pragma unroll
  for (int start = 0; start < Rows; start += rows_at_once) {
    Pack<Out, 2> added[2 * rows_at_once]{};
    if (p.output.addend != nullptr) {
#pragma unroll
      for (int i = 0; i < 2 * rows_at_once; ++i) {
        const int row = start + i / 2, side = i % 2;
        if (has(row, side)) added[i] = *reinterpret_cast<const Pack<Out, 2>*>(addend + at(row, side));
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * rows_at_once; ++i) {
      const int row = start + i / 2, side = i % 2;
      Pack<float, 2> value = convert<float>(added[i]);
#pragma unroll
      for (int c = 0; c < 2; ++c) value[c] += fmaf(sum[4 * row + 2 * c + side], unit, bias[c]);
      const Pack<Out, 2> rounded = convert<Out>(value);
      if (!has(row, side)) continue;
      *reinterpret_cast<Pack<Out, 2>*>(output + at(row, side)) = rounded;
      value = convert<float>(rounded);  // the norm must fit the values that it will read
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        totals[2 * c] += value[c];
        totals[2 * c + 1] += value[c] * value[c];
      }
    }
  }
  if (p.output.moments == nullptr) return;
  double* const place = p.output.moments + 2 * (Index{corner.item} * p.to.channels + channel);
  moments.add(channel < p.to.channels ? place : nullptr, totals);
}

template <int Kernel, int Rows>
struct ConvolveSlab {
  static constexpr int columns = tile_columns + Kernel - 1, rows = Rows + Kernel - 1;
  static constexpr int group = group_bytes(columns), row = 4 * group, bytes = rows * row;
  /// A pointwise convolution waits on memory, which a second block hides.
  static constexpr int resident_blocks = Kernel == 1 ? 2 : 1;
};

template <class T, int Kernel, int Rows, bool Hopper>
__global__ void __launch_bounds__(conv_threads, ConvolveSlab<Kernel, Rows>::resident_blocks)
    convolve_kernel(const __grid_constant__ ConvolveArguments p) {
  if constexpr (!Hopper || compiling_for_hopper) {
    using Slab = ConvolveSlab<Kernel, Rows>;
    using Product = Warpgroup<T, Hopper>;
    extern __shared__ uint4 shared[];
    const unsigned slabs = shared_address(shared);
    const int warpgroup = __shfl_sync(all_lanes, threadIdx.x / 128, 0);
    const int planes = p.layout.planes(), stages = planes * p.layout.chunks();

    int fetched_tile = blockIdx.x, fetched_plane = 0, fetched_channel = 0, fetched_buffer = 0;
    Corner fetched = p.corner_of(fetched_tile, Rows);
    const auto fetch = [&] {
      if (fetched_tile >= p.tile_count) return;
      constexpr int halo = Kernel / 2;
      copy_slab<Slab::columns>(slabs + fetched_buffer * Slab::bytes + threadIdx.x % 4 * Slab::group, Slab::row,
                               p.input.data, p.from, p.extent,
                               {fetched.item, fetched.column - halo, fetched.row - halo,
                                fetched.plane + fetched_plane - halo, fetched_channel},
                               Slab::rows, p.periodic);
      if (++fetched_buffer == slab_buffers) fetched_buffer = 0;
      if ((fetched_channel += slab_channels) < p.layout.inputs) return;
      fetched_channel = 0;
      if (++fetched_plane < planes) return;
      fetched_plane = 0;
      fetched = p.corner_of(fetched_tile += gridDim.x, Rows);
    };
    fetch();
    Product::await_block_copies();
    fetch();

    RunningMoments moments;
    int buffer = 0;
    for (int tile = blockIdx.x; tile < p.tile_count; tile += gridDim.x) {
      const uint4* factor =
          p.factors + Index{tile % p.layout.output_tiles()} * p.layout.factors_per_tile() * 128 + threadIdx.x % 128;
      unsigned taps[2][Kernel][4];  // a row of the filter, for each half of a slab's channels
      const auto load_taps = [&](int half) {
#pragma unroll
        for (auto& tap : taps[half]) {
          asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                       : "=r"(tap[0]), "=r"(tap[1]), "=r"(tap[2]), "=r"(tap[3])
                       : "l"(factor));
          factor += 128;
        }
      };
      load_taps(0);
      float sum[4 * Rows]{};
      Product::pin(sum);
      const auto multiply_row = [&](unsigned row, int half) {
        Product::begin();
#pragma unroll
        for (int column = 0; column < Kernel; ++column) {
          const SharedFactor<Slab::group, Slab::row, false> shifted{row + 2 * half * Slab::group + 16 * column};
          Product::multiply(sum, taps[half][column], shifted);
          if (column > 0) continue;
          Product::commit();
          Product::template await<1>();  // the other half's taps are now free, and the tensor cores still busy
          load_taps(1 - half);
          if (Kernel > 1) Product::begin();
        }
        if (Kernel > 1) Product::commit();
      };

      for (int stage = 0; stage < stages; ++stage) {
#pragma unroll 1
        for (int row = 0; row < Kernel; ++row) {
          const unsigned address = slabs + buffer * Slab::bytes + row * Slab::row + warpgroup * 8 * 16;
          multiply_row(address, 0);
          if (row == 0) Product::await_block_copies();
          if (row == min(warpgroup, Kernel - 1)) fetch();  // by turns, so that the other keeps multiplying
          multiply_row(address, 1);
        }
        if (++buffer == slab_buffers) buffer = 0;
      }
      Product::template await<0>();
      Product::pin(sum);

      const Corner corner = p.corner_of(tile, Rows);
      if (std::is_same_v<T, F16> && p.writes_float) {
        write_tile<float, Rows>(sum, p, corner, moments);
      } else {
        write_tile<T, Rows>(sum, p, corner, moments);
      }
    }
    moments.flush();
  }
}

/// Runs `problem` forwards, or if `flipped` from its output to its input.
inline void launch_convolution(const Launch& on, const Convolution& problem, bool flipped, Operand input, Filter filter,
                               Destination output, const Scratch& scratch) {
  const int taps = problem.kernel * problem.kernel * problem.kernel;
  const int from_stride = flipped ? problem.stride : 1, to_stride = flipped ? 1 : problem.stride;
  FilterLayout layout{problem.inputs, problem.outputs, problem.kernel, taps, filter.output_stride, {}, flipped, 0};
  if (flipped) {
    std::swap(layout.inputs, layout.outputs);
    std::swap(layout.input_stride, layout.output_stride);
  }
  if (layout.outputs <= 32) layout.pair_distance = to_stride;
  const int plane_step = to_stride + layout.pair_distance;

  with_conv_types(on, problem, [&]<class T, int Kernel, bool Hopper>() {
    struct Plan {
      Index cost = std::numeric_limits<Index>::max(), count;
      Axes order, tiles;
      void (*kernel)(ConvolveArguments);
      int blocks, shared_bytes;
    } best;
    const auto consider = [&]<int Rows>() {
      using Slab = ConvolveSlab<Kernel, Rows>;
      static_assert(slab_buffers * Slab::bytes <= (Hopper ? hopper_shared_bytes : portable_shared_bytes));
      for (const Axes& order : axis_orders) {
        const Axes extent = along(order, problem.grid);
        const Axes tiles{ceil_div(extent.column, tile_columns), ceil_div(extent.row, Rows),
                         ceil_div(extent.plane, plane_step)};
        const Index count = problem.items * layout.output_tiles() * tiles.column * tiles.row * tiles.plane;
        const int blocks = Slab::resident_blocks * on.multiprocessors;
        constexpr int overhead_in_rows = 3;
        const Index cost = ceil_div(count, blocks) * (Rows + overhead_in_rows);
        if (cost >= best.cost) continue;
        best = {
            cost, count, order, tiles, convolve_kernel<T, Kernel, Rows, Hopper>, blocks, slab_buffers * Slab::bytes};
      }
    };
    if constexpr (Hopper && (Kernel == 3 || Kernel == 5)) {
      consider.template operator()<32>();
      consider.template operator()<28>();
    }
    consider.template operator()<16>();

    layout.tap_stride = tap_strides(best.order, Kernel);
    const ConvolveArguments arguments{along(best.order, problem.grid),
                                      best.tiles,
                                      counted(best.count),
                                      plane_step,
                                      problem.periodic,
                                      problem.type == Type::f32,
                                      Volume(problem, best.order, layout.inputs, from_stride),
                                      Volume(problem, best.order, layout.outputs, to_stride),
                                      layout,
                                      input,
                                      pack_filter<T>(on, filter, layout, scratch),
                                      filter.peak,
                                      output};
    const unsigned blocks = std::min(arguments.tile_count, best.blocks);
    launch(best.kernel, on, {blocks, conv_threads, best.shared_bytes}, arguments);
  });
}

void convolve(const Launch& on, const Convolution& problem, Operand input, Filter filter, Destination output,
              const Scratch& scratch) {
  launch_convolution(on, problem, false, input, filter, output, scratch);
}

void input_gradient(const Launch& on, const Convolution& problem, Operand output_gradient, Filter filter,
                    Destination gradient, const Scratch& scratch) {
  launch_convolution(on, problem, true, output_gradient, filter, gradient, scratch);
}

}  // namespace headroom::kernels::resunet
