// The gradient of a convolution's filter, a product whose depth is the voxels.
// A block keeps one plane of the filter in registers, for 64 output channels and a few input channels, and runs over a
// share of the volume. The left factor is a row of the output's gradient. The right factor is the input under all the
// filter's rows at once, read from a shifted address for each of its columns. A second kernel adds up the shares.
#pragma once

#include <headroom/kernels/resunet/scaled_half.cuh>
#include <headroom/kernels/resunet/slab.cuh>

namespace headroom::kernels::resunet {

template <int Kernel>
struct GradientTile {
  static constexpr int groups = Kernel <= 3 ? 4 : Kernel == 5 ? 2 : 1;  // of input channels, for each warpgroup
  static constexpr int inputs = 2 * groups * channel_group;
  static constexpr int sums = 4 * Kernel * groups;  // for each thread and column of the filter
  static constexpr int block_sums = conv_threads * Kernel * sums;

  // A buffer is [input for each warpgroup][gradient], and each part is [row][group][column].
  static constexpr int columns = tile_columns + Kernel - 1;
  static constexpr int input_group = group_bytes(columns), input_row = groups * input_group;
  static constexpr int gradient_group = group_bytes(tile_columns), gradient_row = 8 * gradient_group;
  static constexpr int input_bytes(int rows) { return round_up((rows + Kernel - 1) * input_row, 128) + 64; }
  static constexpr int bytes(int rows) { return 2 * input_bytes(rows) + rows * gradient_row; }
};

/// The part of the filter that a block sums. With up to 32 output channels, it is two planes.
struct FilterPart {
  int plane, output, input;
};

struct GradientArguments {
  Axes extent, tiles, tap_stride;
  int inputs, outputs, rows, plane_step, steps, shares;
  int plane_parts, output_parts, parts;
  bool periodic, paired;
  Volume from, to;
  Operand input, gradient;
  float4* partial;  // [share][part][4 sums][thread]
  Filter filter;

  [[nodiscard]] __device__ FilterPart part_of(unsigned index, int inputs_per_part) const {
    const int plane = index % plane_parts, rest = index / plane_parts;
    return {paired ? 2 * plane : plane, rest % output_parts * 64, rest / output_parts * inputs_per_part};
  }
};

template <class T, int Kernel, bool Hopper>
__global__ void __launch_bounds__(conv_threads, 1) filter_gradient_kernel(const __grid_constant__ GradientArguments p) {
  if constexpr (!Hopper || compiling_for_hopper) {
    using Tile = GradientTile<Kernel>;
    using Product = Warpgroup<T, Hopper>;
    extern __shared__ uint4 shared[];
    const unsigned buffers = shared_address(shared);
    const int warpgroup = __shfl_sync(all_lanes, threadIdx.x / 128, 0);
    const int input_bytes = Tile::input_bytes(p.rows), buffer_bytes = Tile::bytes(p.rows);
    const FilterPart part = p.part_of(blockIdx.x % p.parts, Tile::inputs);
    const int share = blockIdx.x / p.parts, each = p.steps / p.shares, extra = p.steps % p.shares;
    const int steps = each + (share < extra);

    int unfetched = steps, fetched_buffer = 0;
    Corner next;
    {
      const int first = share * each + min(share, extra), in_plane = first / p.tiles.plane;
      const int in_row = in_plane / p.tiles.column;
      next = {in_row / p.tiles.row, in_plane % p.tiles.column * tile_columns, in_row % p.tiles.row * p.rows,
              first % p.tiles.plane * p.plane_step, 0};
    }
    const auto fetch = [&] {
      if (unfetched-- <= 0) return;
      constexpr int halo = Kernel / 2;
      const unsigned buffer = buffers + fetched_buffer * buffer_bytes;
#pragma unroll 1
      for (int first = 0; first < 2 * Tile::groups; first += 4) {
        const int group = first + threadIdx.x % 4;
        if (group >= 2 * Tile::groups) break;
        copy_slab<Tile::columns>(buffer + group / Tile::groups * input_bytes + group % Tile::groups * Tile::input_group,
                                 Tile::input_row, p.input.data, p.from, p.extent,
                                 {next.item, next.column - halo, next.row - halo, next.plane + part.plane - halo,
                                  part.input + first * channel_group},
                                 p.rows + Kernel - 1, p.periodic);
      }
#pragma unroll 1
      for (int half = 0; half < 2; ++half) {
        int plane = next.plane - (p.paired ? half : 0);
        if (plane < 0 && p.periodic) plane += p.extent.plane;
        copy_slab<tile_columns>(buffer + 2 * input_bytes + (4 * half + threadIdx.x % 4) * Tile::gradient_group,
                                Tile::gradient_row, p.gradient.data, p.to, p.extent,
                                {next.item, next.column, next.row, plane, p.paired ? 0 : part.output + 32 * half},
                                p.rows, false);
      }
      if (++fetched_buffer == slab_buffers) fetched_buffer = 0;
      if ((next.plane += p.plane_step) < p.tiles.plane * p.plane_step) return;
      next.plane = 0;
      if ((next.column += tile_columns) < p.extent.column) return;
      next.column = 0;
      if ((next.row += p.rows) < p.extent.row) return;
      next.row = 0;
      ++next.item;
    };
    fetch();
    Product::await_block_copies();
    fetch();

    const int lane = threadIdx.x % 32, warp = threadIdx.x % 128 / 32;
    const unsigned gradient_line =
        2 * input_bytes + (2 * warp + lane / 8 % 2) * Tile::gradient_group + (lane / 16 * 8 + lane % 8) * 16;
    const int fetch_row = warpgroup * (p.rows / 6 * 2);  // by turns, so that the other keeps multiplying
    // Tensor cores round their sums towards zero, so a long run would shrink them.
    constexpr int steps_per_run = 128;
    int buffer = 0;
    for (int done = 0; done < steps; done += steps_per_run) {
      float sum[Kernel][Tile::sums]{};
#pragma unroll
      for (auto& column : sum) Product::pin(column);
      unsigned gradient[2][4];
      for (int step = min(steps - done, steps_per_run); step > 0; --step) {
        const unsigned start = buffers + buffer * buffer_bytes;
        const auto multiply_row = [&](int row, unsigned (&left)[4]) {
          load_matrices<true>(left, start + gradient_line + row * Tile::gradient_row);
          Product::begin();
#pragma unroll
          for (int column = 0; column < Kernel; ++column) {
            const unsigned shifted = start + warpgroup * input_bytes + row * Tile::input_row + 16 * column;
            Product::multiply(sum[column], left, SharedFactor<8 * 16, Tile::input_group, true>{shifted});
          }
          Product::commit();
          Product::template await<1>();
        };
#pragma unroll 1
        for (int row = 0; row < p.rows; row += 2) {
          multiply_row(row, gradient[0]);
          if (row == 0) Product::await_block_copies();
          if (row == fetch_row) fetch();
          multiply_row(row + 1, gradient[1]);
        }
        if (++buffer == slab_buffers) buffer = 0;
      }
      Product::template await<0>();

      float4* partial = p.partial + Index{blockIdx.x} * (Tile::block_sums / 4) + threadIdx.x;
#pragma unroll
      for (auto& column : sum) {
        Product::pin(column);
#pragma unroll
        for (int i = 0; i < Tile::sums; i += 4, partial += conv_threads) {
          const float4 before = done > 0 ? *partial : float4{};
          *partial = {before.x + column[i], before.y + column[i + 1], before.z + column[i + 2],
                      before.w + column[i + 3]};
        }
      }
    }
  }
}

template <int Kernel, class Stored>
__global__ void __launch_bounds__(conv_threads) add_shares_kernel(const __grid_constant__ GradientArguments p) {
  using Tile = GradientTile<Kernel>;
  constexpr int blocks_per_part = Tile::block_sums / 4 / conv_threads;
  float sum[4]{};
#pragma unroll 8
  for (int share = 0; share < p.shares; ++share) {
    const float4 add = p.partial[(Index{share} * gridDim.x + blockIdx.x) * conv_threads + threadIdx.x];
    sum[0] += add.x, sum[1] += add.y, sum[2] += add.z, sum[3] += add.w;
  }
  const FilterPart part = p.part_of(blockIdx.x / blocks_per_part, Tile::inputs);
  const int index = blockIdx.x % blocks_per_part, group = index % Tile::groups;
  const int row = index / Tile::groups % Kernel, column = index / Tile::groups / Kernel;
  const float unit = unit_of(p.input.peak) * unit_of(p.gradient.peak);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int line = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 * 8;
    const int output = p.paired ? line % 32 : part.output + line, plane = part.plane + (p.paired ? line / 32 : 0);
    const int input =
        part.input + (threadIdx.x / 128 * Tile::groups + group) * channel_group + threadIdx.x % 4 * 2 + i % 2;
    if (output >= p.outputs || input >= p.inputs || plane >= Kernel) continue;
    const int tap = column * p.tap_stride.column + row * p.tap_stride.row + plane * p.tap_stride.plane;
    static_cast<Stored*>(p.filter.data)[output * p.filter.output_stride + input * Kernel * Kernel * Kernel + tap] =
        static_cast<Stored>(sum[i] * unit);
  }
}

/// Into how many shares to cut the steps, so that the blocks fill whole waves.
inline int count_shares(int parts, int steps, int multiprocessors) {
  constexpr int overhead_in_steps = 4;
  const auto cost = [&](int shares) {
    return Index{ceil_div(parts * shares, multiprocessors)} * (ceil_div(steps, shares) + overhead_in_steps);
  };
  int best = 1;
  for (int shares = 2; shares <= steps && parts * shares <= 4 * multiprocessors; ++shares) {
    const bool one_wave = parts * shares <= multiprocessors;
    if (cost(shares) * (one_wave ? 100 : 105) < cost(best) * 100) best = shares;  // more waves take more memory
  }
  return best;
}

void filter_gradient(const Launch& on, const Convolution& problem, Operand output_gradient, Operand input,
                     Filter gradient, const Scratch& scratch) {
  with_conv_types(on, problem, [&]<class T, int Kernel, bool Hopper>() {
    using Tile = GradientTile<Kernel>;
    const bool paired = problem.outputs <= 32 && Kernel > 1;
    const int plane_step = paired ? 1 : problem.stride;
    const int last_pair = paired && !problem.periodic;  // the second of a pair lags by a plane, and does not wrap
    struct Plan {
      Index cost = std::numeric_limits<Index>::max(), steps;
      Axes order, tiles;
      int rows;
    } best;
    for (int rows = 2; slab_buffers * Tile::bytes(rows) <= (Hopper ? hopper_shared_bytes : portable_shared_bytes);
         rows += 2) {
      for (const Axes& order : axis_orders) {
        const Axes extent = along(order, problem.grid);
        const Axes tiles{ceil_div(extent.column, tile_columns), ceil_div(extent.row, rows),
                         ceil_div(extent.plane, plane_step) + last_pair};
        const Index steps = problem.items * tiles.column * tiles.row * tiles.plane;
        constexpr int overhead_in_rows = 2;
        if (const Index cost = steps * (rows + overhead_in_rows); cost < best.cost) {
          best = {cost, steps, order, tiles, rows};
        }
      }
    }

    const int plane_parts = paired ? ceil_div(Kernel, 2) : Kernel, output_parts = ceil_div(problem.outputs, 64);
    const int parts = counted(Index{plane_parts} * output_parts * ceil_div(problem.inputs, Tile::inputs));
    const int steps = counted(best.steps), shares = count_shares(parts, steps, on.multiprocessors);
    const GradientArguments arguments{
        along(best.order, problem.grid),
        best.tiles,
        tap_strides(best.order, Kernel),
        problem.inputs,
        problem.outputs,
        best.rows,
        plane_step,
        steps,
        shares,
        plane_parts,
        output_parts,
        parts,
        problem.periodic,
        paired,
        Volume(problem, best.order, problem.inputs, 1),
        Volume(problem, best.order, problem.outputs, problem.stride),
        input,
        output_gradient,
        static_cast<float4*>(scratch(Index{parts} * shares * Tile::block_sums * sizeof(float))),
        gradient};
    launch(filter_gradient_kernel<T, Kernel, Hopper>, on,
           {unsigned(parts * shares), conv_threads, slab_buffers * Tile::bytes(best.rows)}, arguments);
    with_type(gradient.type, [&]<class Stored>() {
      const unsigned blocks = counted(Index{parts} * Tile::block_sums / 4 / conv_threads);
      launch(add_shares_kernel<Kernel, Stored>, on, {blocks, conv_threads}, arguments);
    });
  });
}

}  // namespace headroom::kernels::resunet
