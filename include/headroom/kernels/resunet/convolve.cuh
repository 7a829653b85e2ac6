// The direct convolution, and with a flipped filter its input's gradient.
// In a block, one warp gathers slabs, one streams the filter, and a warpgroup multiplies them, reading the slab from a
// shifted address for each tap. Two blocks share a multiprocessor, so that one multiplies while the other writes.
#pragma once

#include <headroom/kernels/resunet/write_tile.cuh>

namespace headroom::kernels::resunet {

inline constexpr int convolve_threads = warpgroup_threads + 2 * 32, convolve_resident_blocks = 2;

template <int Kernel, int Rows, bool Hopper>
struct ConvolveMemory {
  static constexpr int columns = tile_columns + Kernel - 1, rows = Rows + Kernel - 1;
  static constexpr int line = Lines<4>::bytes, row = columns * line, slab = round_up(rows * row, 128);
  static constexpr int taps = Kernel * factor_bytes;  // a row of the filter, for 16 channels
  static constexpr int slab_slots = Kernel == 1 ? 6 : Kernel == 3 && Hopper ? 3 : 2;
  static constexpr int available = (Hopper ? 112 * 1024 : portable_shared_bytes - 1024) - slab_slots * slab;
  static constexpr int tap_slots = std::min(available / taps, 8);
  static constexpr int bytes = slab_slots * slab + tap_slots * taps;
  static_assert(tap_slots >= 2);
};

template <class T, int Kernel, int Rows, bool Hopper>
class ConvolveBlock {
  using Memory = ConvolveMemory<Kernel, Rows, Hopper>;
  using Product = Warpgroup<T, Hopper>;

 public:
  struct Barriers {
    typename Ring<Memory::slab_slots>::Barriers slabs;
    typename Ring<Memory::tap_slots>::Barriers taps;
  };

  __device__ ConvolveBlock(const ConvTiles& tiles, Barriers& barriers, unsigned memory)
      : tiles_(tiles), slabs_(barriers.slabs), taps_(barriers.taps), memory_(memory) {
    if (threadIdx.x == 0) {
      barriers.slabs.prepare(32, 4);
      barriers.taps.prepare(Hopper ? 1 : 32, 4);
    }
    __syncthreads();
  }

  __device__ __forceinline__ void gather_slabs() {
    constexpr int halo = Kernel / 2;
    tiles_.for_each_tile([&](const Corner& corner) {
      tiles_.for_each_stage(corner, [&](const Stage& stage) {
        copy_slab<Memory::columns, 4>(
            slab(slabs_.await_empty()) + threadIdx.x % 4 * 16, tiles_.input[stage.part], tiles_.from[stage.part],
            tiles_.extent, {corner.item, corner.column - halo, corner.row - halo, stage.plane, stage.channel},
            Memory::rows, tiles_.periodic);
        slabs_.fill_by_copies();
      });
    });
  }

  __device__ __forceinline__ void stream_filter() {
    const int lane = threadIdx.x % 32;
    if (Hopper && lane > 0) return;
    tiles_.for_each_tile([&](const Corner& corner) {
      tiles_.for_each_stage(corner, [&](const Stage& stage) {
#pragma unroll 1
        for (int row = 0; row < stage.halves * Kernel; ++row) {
          const unsigned to = taps(taps_.await_empty());
          const char* from = stage.factors + row * Memory::taps;
          if constexpr (Hopper) {
            taps_.fill_in_bulk(to, from, Memory::taps);
          } else {
#pragma unroll
            for (int i = 0; i < Memory::taps; i += 32 * 16) copy_async(to + i + 16 * lane, from + i + 16 * lane);
            taps_.fill_by_copies();
          }
        }
      });
    });
  }

  __device__ __forceinline__ void multiply() {
    RunningMoments moments;
    tiles_.for_each_tile([&](const Corner& corner) {
      float sum[4 * Rows]{};
      pin(sum);
      int busy_slab = -1, busy_taps = -1;  // which products may still be reading
      const auto release = [&] {
        slabs_.release(busy_slab);
        taps_.release(busy_taps);
        busy_slab = -1;
      };
      tiles_.for_each_stage(corner, [&](const Stage& stage) {
        const int slab_slot = slabs_.await_full();
        Product::see_copies();
#pragma unroll 1
        for (int row = 0; row < stage.halves * Kernel; ++row) {
          const int tap_slot = taps_.await_full();
          const unsigned voxels =
              slab(slab_slot) + (row < Kernel ? row * Memory::row : (row - Kernel) * Memory::row + 2 * 16);
          Product::begin();
#pragma unroll
          for (int column = 0; column < Kernel; ++column) {
            Product::multiply(sum, FilterFactor{taps(tap_slot) + column * factor_bytes},
                              SharedFactor<4, Memory::row>{voxels + column * Memory::line});
          }
          Product::await_previous();
          release();
          busy_taps = tap_slot;
        }
        busy_slab = slab_slot;
      });
      Product::await_all();
      pin(sum);
      release();
      if (std::is_same_v<T, F16> && tiles_.writes_float) {
        write_tile<float, Rows, Hopper>(sum, tiles_, corner, moments);
      } else {
        write_tile<T, Rows, Hopper>(sum, tiles_, corner, moments);
      }
    });
    moments.flush();
  }

 private:
  [[nodiscard]] __device__ unsigned slab(int slot) const { return memory_ + slot * Memory::slab; }
  [[nodiscard]] __device__ unsigned taps(int slot) const { return slab(Memory::slab_slots) + slot * Memory::taps; }

  const ConvTiles& tiles_;
  Ring<Memory::slab_slots> slabs_;
  Ring<Memory::tap_slots> taps_;
  unsigned memory_;
};

template <class T, int Kernel, int Rows, bool Hopper>
__global__ void __launch_bounds__(convolve_threads, convolve_resident_blocks)
    convolve_kernel(const __grid_constant__ ConvTiles tiles) {
  if constexpr (!Hopper || compiling_for_hopper) {
    using Block = ConvolveBlock<T, Kernel, Rows, Hopper>;
    extern __shared__ __align__(128) uint4 conv_memory[];
    __shared__ typename Block::Barriers barriers;
    Block block(tiles, barriers, shared_address(conv_memory));
    const int warp = warp_index();
    if (warp < 4) return block.multiply();
    warp == 4 ? block.gather_slabs() : block.stream_filter();
    commit_copies();
    await_copies();
  }
}

/// Runs `problem` forwards, or if `flipped` from its output to its input.
inline void launch_convolution(const Launch& on, const Convolution& problem, bool flipped, Joined input, Filter filter,
                               Destination output, const Allocate& scratch) {
  const int taps = problem.kernel * problem.kernel * problem.kernel;
  const int from_stride = flipped ? problem.stride : 1, to_stride = flipped ? 1 : problem.stride;
  FilterLayout layout{.inputs = {input.first_channels, flipped ? 0 : problem.inputs - input.first_channels},
                      .outputs = flipped ? problem.inputs : problem.outputs,
                      .kernel = problem.kernel,
                      .input_stride = flipped ? filter.output_stride : taps,
                      .output_stride = flipped ? taps : filter.output_stride,
                      .flipped = flipped};
  if (layout.outputs <= 32) layout.pair_distance = to_stride;
  const int plane_step = to_stride + layout.pair_distance;

  with_conv_types(on, problem, [&]<class T, int Kernel, bool Hopper>() {
    struct Plan {
      Index cost = std::numeric_limits<Index>::max(), count;
      Axes order, tiles;
      void (*kernel)(ConvTiles);
      int rows, shared_bytes;
    } best;
    const auto consider = [&]<int Rows>() {
      for (const Axes& order : axis_orders) {
        const Axes extent = along(order, problem.grid);
        const Axes tiles{ceil_div(extent.column, tile_columns), ceil_div(extent.row, Rows),
                         ceil_div(extent.plane, plane_step)};
        const Index count = problem.items * layout.output_tiles() * tiles.column * tiles.row * tiles.plane;
        constexpr int overhead_in_rows = 3;
        const Index cost = ceil_div(count, on.multiprocessors) * (Rows + overhead_in_rows);
        if (cost >= best.cost) continue;
        best = {cost,
                count,
                order,
                tiles,
                convolve_kernel<T, Kernel, Rows, Hopper>,
                Rows,
                ConvolveMemory<Kernel, Rows, Hopper>::bytes};
      }
    };
    if constexpr (Hopper && (Kernel == 3 || Kernel == 5)) {
      consider.template operator()<32>();
      consider.template operator()<28>();
      consider.template operator()<24>();
      consider.template operator()<20>();
    }
    consider.template operator()<16>();

    layout.tap_stride = tap_strides(best.order, Kernel);
    const ConvTiles tiles{along(best.order, problem.grid),
                          best.tiles,
                          counted(best.count),
                          best.rows,
                          plane_step,
                          problem.periodic,
                          problem.type == Type::f32,
                          {Volume(problem, best.order, layout.inputs[0], from_stride),
                           Volume(problem, best.order, layout.inputs[1], from_stride)},
                          Volume(problem, best.order, layout.outputs, to_stride),
                          layout,
                          {input.first.data, input.second},
                          pack_filter<T>(on, filter, layout, scratch),
                          input.first.peak,
                          filter.peak,
                          output};
    const unsigned blocks = std::min(tiles.count, convolve_resident_blocks * on.multiprocessors);
    launch(best.kernel, on, {blocks, convolve_threads, best.shared_bytes}, tiles);
  });
}

void convolve(const Launch& on, const Convolution& problem, Joined input, Filter filter, Destination output,
              const Allocate& scratch) {
  launch_convolution(on, problem, false, input, filter, output, scratch);
}

void input_gradient(const Launch& on, const Convolution& problem, Operand output_gradient, Filter filter,
                    Destination gradient, const Allocate& scratch) {
  launch_convolution(on, problem, true, {output_gradient, problem.outputs, nullptr}, filter, gradient, scratch);
}

}  // namespace headroom::kernels::resunet
