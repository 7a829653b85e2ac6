// The gradient of a convolution's filter, a product whose depth is the voxels.
// A block keeps one plane of the filter in registers, for 64 output channels and a few input channels, and runs over a
// share of the volume. The left factor is a row of the output's gradient. The right factor is the input under all the
// filter's rows at once, read from a shifted address for each of its columns. A second kernel adds up the shares.
#pragma once

#include <headroom/kernels/resunet/scaled_half.cuh>
#include <headroom/kernels/resunet/slab.cuh>

namespace headroom::kernels::resunet {

inline constexpr int step_columns = 16, gradient_slots = 3;

template <int Kernel, bool Hopper>
struct GradientTile {
  // One more warpgroup gathers. Only on Hopper can it give up registers to a second that multiplies.
  static constexpr int warpgroups = Hopper ? 2 : 1, threads = warpgroups * warpgroup_threads;
  static constexpr int groups = Kernel <= 3 ? 4 : Kernel == 5 ? 2 : 1;  // of input channels, for each warpgroup
  static constexpr int inputs = warpgroups * groups * channel_group;
  static constexpr int sums = 4 * Kernel * groups;  // for each thread and column of the filter
  static constexpr int quads = Kernel * sums / 4;

  // A slot has a slab of the input for each warpgroup, then two of the gradient.
  static constexpr int columns = step_columns + Kernel - 1;
  static constexpr int input_line = Lines<groups>::bytes, input_row = columns * input_line;
  static constexpr int gradient_row = step_columns * Lines<4>::bytes;
  static constexpr int input_bytes(int rows) { return round_up((rows + Kernel - 1) * input_row, 128); }
  static constexpr int bytes(int rows) { return warpgroups * input_bytes(rows) + 2 * rows * gradient_row; }
  static constexpr bool fits(int rows) { return gradient_slots * bytes(rows) + 1024 <= most_shared_bytes(Hopper); }
};

/// The part of the filter that a block sums. With up to 32 output channels, it is two planes.
struct FilterPart {
  int plane, output, input;
};

struct GradientPlan {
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
class GradientBlock {
  using Tile = GradientTile<Kernel, Hopper>;
  using Product = Warpgroup<T, Hopper>;

 public:
  __device__ GradientBlock(const GradientPlan& plan, Ring<gradient_slots>::Barriers& barriers, unsigned memory)
      : plan_(plan), ring_(barriers), memory_(memory), part_(plan_.part_of(blockIdx.x % plan_.parts, Tile::inputs)) {
    if (threadIdx.x == 0) barriers.prepare(warpgroup_threads, 4 * busy_warpgroups());
    __syncthreads();
  }

  /// Those that have any input channel.
  [[nodiscard]] __device__ int busy_warpgroups() const {
    return min(Tile::warpgroups, ceil_div(plan_.inputs - part_.input, Tile::groups * channel_group));
  }

  __device__ __forceinline__ void gather() {
    const int warp = warp_uniform(threadIdx.x / 32 % 4);
    const int first = first_step(0), in_plane = first / plan_.tiles.plane, in_row = in_plane / plan_.tiles.column;
    Corner next{in_row / plan_.tiles.row, in_plane % plan_.tiles.column * step_columns,
                in_row % plan_.tiles.row * plan_.rows, first % plan_.tiles.plane * plan_.plane_step, 0};
    for (int steps = first_step(1) - first; steps > 0; --steps) {
      gather_step(next, memory_ + ring_.await_empty() * Tile::bytes(plan_.rows), warp);
      ring_.fill_by_copies();
      if ((next.plane += plan_.plane_step) < plan_.tiles.plane * plan_.plane_step) continue;
      next.plane = 0;
      if ((next.column += step_columns) < plan_.extent.column) continue;
      next.column = 0;
      if ((next.row += plan_.rows) < plan_.extent.row) continue;
      next.row = 0;
      ++next.item;
    }
    commit_copies();
    await_copies();
  }

  __device__ __forceinline__ void multiply(int warpgroup) {
    // Tensor cores round their sums towards zero, so a long run would shrink them.
    constexpr int steps_per_run = 128;
    const int steps = first_step(1) - first_step(0);
    for (int done = 0; done < steps; done += steps_per_run) {
      float sum[Kernel][Tile::sums]{};
      multiply_run(sum, warpgroup, min(steps - done, steps_per_run));
      float4* partial = plan_.partial + Index{blockIdx.x} * Tile::quads * Tile::threads + threadIdx.x;
#pragma unroll
      for (auto& column : sum) {
#pragma unroll
        for (int i = 0; i < Tile::sums; i += 4, partial += Tile::threads) {
          const float4 before = done > 0 ? *partial : float4{};
          *partial = {before.x + column[i], before.y + column[i + 1], before.z + column[i + 2],
                      before.w + column[i + 3]};
        }
      }
    }
  }

 private:
  /// Of the share that is `later` than this block's.
  [[nodiscard]] __device__ int first_step(int later) const {
    const int share = blockIdx.x / plan_.parts + later;
    return share * (plan_.steps / plan_.shares) + min(share, plan_.steps % plan_.shares);
  }

  /// Each warp has 32 channels: two of the input, and two of the gradient.
  __device__ __forceinline__ void gather_step(const Corner& at, unsigned slot, int warp) const {
    constexpr int halo = Kernel / 2;
    const int input_bytes = Tile::input_bytes(plan_.rows), half = warp % 2, group = 4 * half + threadIdx.x % 4;
    if (warp < 2) {
      if (group >= busy_warpgroups() * Tile::groups) return;
      copy_slab<Tile::columns, Tile::groups>(
          slot + group / Tile::groups * input_bytes + group % Tile::groups * 16, plan_.input.data, plan_.from,
          plan_.extent,
          {at.item, at.column - halo, at.row - halo, at.plane + part_.plane - halo, part_.input + half * slab_channels},
          plan_.rows + Kernel - 1, plan_.periodic);
      return;
    }
    int plane = at.plane - (plan_.paired ? half : 0);
    if (plane < 0 && plan_.periodic) plane += plan_.extent.plane;
    copy_slab<step_columns, 4>(
        slot + Tile::warpgroups * input_bytes + half * plan_.rows * Tile::gradient_row + threadIdx.x % 4 * 16,
        plan_.gradient.data, plan_.to, plan_.extent,
        {at.item, at.column, at.row, plane, plan_.paired ? 0 : part_.output + half * slab_channels}, plan_.rows, false);
  }

  __device__ __forceinline__ void multiply_run(float (&sum)[Kernel][Tile::sums], int warpgroup, int steps) {
#pragma unroll
    for (auto& column : sum) pin(column);
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4, input_bytes = Tile::input_bytes(plan_.rows);
    const unsigned gradient_slab = Tile::warpgroups * input_bytes + warp / 2 * plan_.rows * Tile::gradient_row;
    const int skip = plan_.to.spread;  // with stride 2, the gradient's odd rows are zeros
    unsigned gradient[2][4];
    for (; steps > 0; --steps) {
      const int slot = ring_.await_full();
      Product::see_copies();
      unsigned left_row = TransposedFactor<4, 0>{memory_ + slot * Tile::bytes(plan_.rows) + gradient_slab}.line(
          warp % 2 * 2 + lane / 8 % 2, lane / 16);
      unsigned right_row = memory_ + slot * Tile::bytes(plan_.rows) + warpgroup * input_bytes;
      const auto multiply_row = [&](unsigned (&left)[4]) {
        load_matrices<true>(left, left_row);
        Product::begin();
#pragma unroll
        for (int column = 0; column < Kernel; ++column) {
          Product::multiply_transposed(
              sum[column], left,
              TransposedFactor<Tile::groups, Tile::input_row>{right_row + column * Tile::input_line});
        }
        Product::await_previous();
        if constexpr (Kernel == 5) Product::await_all();  // its sums leave no registers for a second left factor
        left_row += Tile::gradient_row << skip;
        right_row += Tile::input_row << skip;
      };
#pragma unroll 1
      for (int rows = plan_.rows >> skip; rows > 0; rows -= 2) {
        multiply_row(gradient[0]);
        multiply_row(gradient[1]);
      }
      Product::await_all();
      ring_.release(slot);
    }
#pragma unroll
    for (auto& column : sum) pin(column);
  }

  const GradientPlan& plan_;
  Ring<gradient_slots> ring_;
  unsigned memory_;
  FilterPart part_;
};

template <class T, int Kernel, bool Hopper>
__global__ void __launch_bounds__(GradientTile<Kernel, Hopper>::threads + warpgroup_threads, 1)
    filter_gradient_kernel(const __grid_constant__ GradientPlan plan) {
  if constexpr (!Hopper || compiling_for_hopper) {
    extern __shared__ __align__(128) uint4 conv_memory[];
    __shared__ Ring<gradient_slots>::Barriers barriers;
    GradientBlock<T, Kernel, Hopper> block(plan, barriers, shared_address(conv_memory));
    const int warpgroup = warp_uniform(threadIdx.x / warpgroup_threads);
    constexpr int multiplying = Kernel <= 3 ? 208 : 232, gathering = 3 * 168 - 2 * multiplying;  // registers a thread
    if (warpgroup == GradientTile<Kernel, Hopper>::warpgroups) {
      if constexpr (Hopper) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(gathering));
      block.gather();
    } else {
      if constexpr (Hopper) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(multiplying));
      if (warpgroup < block.busy_warpgroups()) block.multiply(warpgroup);
    }
  }
}

template <class Tile, int Kernel, class Stored>
__global__ void __launch_bounds__(Tile::threads) add_shares_kernel(const __grid_constant__ GradientPlan p) {
  const FilterPart part = p.part_of(blockIdx.x / Tile::quads, Tile::inputs);
  const int index = blockIdx.x % Tile::quads, group = index % Tile::groups;
  const int row = index / Tile::groups % Kernel, column = index / Tile::groups / Kernel;
  const int first_input =
      part.input + (threadIdx.x / warpgroup_threads * Tile::groups + group) * channel_group + threadIdx.x % 4 * 2;
  if (first_input >= p.inputs) return;
  float sum[4]{};
#pragma unroll 8
  for (int share = 0; share < p.shares; ++share) {
    const float4 add = p.partial[(Index{share} * gridDim.x + blockIdx.x) * Tile::threads + threadIdx.x];
    sum[0] += add.x, sum[1] += add.y, sum[2] += add.z, sum[3] += add.w;
  }
  const float unit = unit_of(p.input.peak) * unit_of(p.gradient.peak);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int line = row_in_tile() + i / 2 * 8, input = first_input + i % 2;
    const int output = p.paired ? line % 32 : part.output + line, plane = part.plane + (p.paired ? line / 32 : 0);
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
                     Filter gradient, const Allocate& scratch) {
  with_conv_types(on, problem, [&]<class T, int Kernel, bool Hopper>() {
    using Tile = GradientTile<Kernel, Hopper>;
    const bool paired = problem.outputs <= 32 && Kernel > 1;
    const int plane_step = paired ? 1 : problem.stride;
    const int last_pair = paired && !problem.periodic;  // the second of a pair lags by a plane, and does not wrap
    struct Cut {
      Index cost = std::numeric_limits<Index>::max(), steps;
      Axes order, tiles;
      int rows;
    } best;
    for (int rows = 2 * problem.stride; Tile::fits(rows); rows += 2 * problem.stride) {
      for (const Axes& order : axis_orders) {
        const Axes extent = along(order, problem.grid);
        const Axes tiles{ceil_div(extent.column, step_columns), ceil_div(extent.row, rows),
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
    const GradientPlan plan{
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
        static_cast<float4*>(scratch(Index{parts} * shares * Tile::quads * Tile::threads * sizeof(float4))),
        gradient};
    launch(filter_gradient_kernel<T, Kernel, Hopper>, on,
           {unsigned(parts * shares), Tile::threads + warpgroup_threads, gradient_slots * Tile::bytes(best.rows)},
           plan);
    with_type(gradient.type, [&]<class Stored>() {
      const unsigned blocks = counted(Index{parts} * Tile::quads);
      launch(add_shares_kernel<Tile, Kernel, Stored>, on, {blocks, Tile::threads}, plan);
    });
  });
}

}  // namespace headroom::kernels::resunet
