// The MLP's wide products on Hopper, with the GELU or its gradient. A block runs through tiles of the result with four
// warpgroups: one loads, two multiply, and one finishes the last tile from shared memory while they make the next.
#pragma once

#include <headroom/kernels/vit/pair_ring.cuh>
#include <headroom/kernels/vit/pointwise.cuh>
#include <headroom/kernels/warpgroup.cuh>

namespace headroom::kernels::vit::wide {

inline constexpr int rows = 2 * tile_rows, columns = 256, depth = 64, slots = 3, threads = 4 * warpgroup_threads;
/// The right factor comes in squares. The two blocks of a cluster share it, and each loads half.
inline constexpr int square_bytes = depth * depth * 2, left_bytes = rows * depth * 2, squares = columns / depth;
using Slots = PairRing<slots>;

struct Memory {
  char factors[slots][left_bytes + squares * square_bytes];
  uint4 result[rows][columns / 8];  // a row's vectors are permuted by its number, against bank conflicts
  float bias[2][columns];
  Slots::Barriers barriers;
};

struct Problem {
  CUtensorMap left, right;
  Shape shape;
  int steps;  // along the depth
};

/// Calls visit(top, left) for this block's tiles.
__device__ __forceinline__ void for_tiles(Shape shape, auto visit) {
  const unsigned across = ceil_div(shape.columns, columns), pairs = across * ceil_div(shape.rows, 2 * rows);
#pragma unroll 1
  for (unsigned pair = blockIdx.x / 2; pair < pairs; pair += gridDim.x / 2) {
    visit(static_cast<int>((pair / across * 2 + blockIdx.x % 2) * rows), static_cast<int>(pair % across * columns));
  }
}

/// Between a multiplying warpgroup and the two warps that finish its half of a tile.
struct Handover {
  enum State { written = 1, read = 3 };
  int half;

  __device__ void announce(State state) const { asm volatile("bar.arrive %0, 192;" ::"r"(state + half) : "memory"); }
  __device__ void await(State state) const { asm volatile("bar.sync %0, 192;" ::"r"(state + half) : "memory"); }
};

/// The right factor is [columns, depth], or if `Transposed` [depth, columns].
template <bool Transposed>
__device__ __forceinline__ void load_factors(const Problem& problem, Memory& memory) {
  Slots ring(memory.barriers);
  for_tiles(problem.shape, [&](int top, int left) {
#pragma unroll 1
    for (int step = 0; step < problem.steps; ++step, ring.advance()) {
      const unsigned slot = shared_address(memory.factors[ring.await_empty()]);
      ring.expect(sizeof(memory.factors[0]));
      ring.copy(slot, problem.left, step * depth, top);
#pragma unroll
      for (int i = 0; i < squares / 2; ++i) {
        const int square = blockIdx.x % 2 * (squares / 2) + i, along = step * depth, across = left + square * depth;
        ring.copy_to_both(slot + left_bytes + square * square_bytes, problem.right, Transposed ? across : along,
                          Transposed ? along : across);
      }
    }
  });
  ring.await_all_empty();
}

template <class T, bool Transposed>
__device__ __forceinline__ void multiply_tiles(const Problem& problem, Memory& memory, int half) {
  using Products = Warpgroup<T, true>;
  Slots ring(memory.barriers);
  const Handover handover{half};
  float sum[columns / 2];
  int reading = 0;
  const auto start = [&]<bool Adds>() {
    const int previous = reading;
    reading = ring.await_full();
    const unsigned slot = shared_address(memory.factors[reading]) % (1 << 18);  // without the block's rank
    const auto left = Lines<8>::descriptor(slot + half * left_bytes / 2, 16, 1024);
    const auto right = Lines<8>::descriptor(slot + left_bytes, Transposed ? square_bytes : 16, 1024);
    Products::begin();
    // In two halves, as the assembler refuses a sum that alone takes the registers that the block starts with.
    auto& halves = reinterpret_cast<float (&)[2][columns / 4]>(sum);
#pragma unroll
    for (int j = 0; j < 2; ++j) wgmma_short<T, Adds, Transposed>(halves[j], left, right + j * 2 * square_bytes / 16);
#pragma unroll
    for (int i = 1; i < depth / 16; ++i) {
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        wgmma_short<T, true, Transposed>(halves[j], left + 2 * i,
                                         right + j * 2 * square_bytes / 16 + (Transposed ? 128 : 2) * i);
      }
    }
    Products::await_previous();
    if (Adds) ring.release_to_both(previous);
  };

  for_tiles(problem.shape, [&](int /*top*/, int /*left*/) {
    start.template operator()<false>();
#pragma unroll 1
    for (int step = 1; step < problem.steps; ++step) start.template operator()<true>();
    Products::await_all();
    pin(sum);
    ring.release_to_both(reading);

    handover.await(Handover::read);
    const int lane = threadIdx.x % 32, row = half * tile_rows + threadIdx.x / 32 % 4 * 16 + lane % 16;
#pragma unroll
    for (int i = 0; i < columns / 2; i += 8) {
      unsigned pairs[4];
#pragma unroll
      for (int j = i; j < i + 8; j += 2) {
        if constexpr (!Transposed) {
          const auto bias = load<2>(memory.bias[half] + column_of(j));
          pairs[j / 2 % 4] = to_word<T>(sum[j] + bias[0], sum[j + 1] + bias[1]);
        } else {
          pairs[j / 2 % 4] = to_word<T>(sum[j], sum[j + 1]);
        }
      }
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       shared_address(&memory.result[row][(i / 4 + lane / 16) ^ lane % 8])),
                   "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                   : "memory");
    }
    handover.announce(Handover::written);
  });
}

/// Each warp takes a strip of each tile. It calls prepare(strip, half) before that is there, then finish(strip, read).
template <class T>
__device__ __forceinline__ void finish_tiles(Shape shape, const Memory& memory, auto prepare, auto finish) {
  const int warp = warp_index() % 4, lane = threadIdx.x % 32;
  const Handover handover{warp / 2};
  for_tiles(shape, [&](int top, int left) {
    const Strip strip{shape, top + warp * strip_rows, left + 8 * lane};
    prepare(strip, handover.half);
    handover.announce(Handover::read);
    handover.await(Handover::written);
    finish(strip, [&](int group) {
      Group<T> values;
#pragma unroll
      for (int i = 0; i < group_rows; ++i) {
        const int row = group % strip_groups * group_rows + i;
        reinterpret_cast<uint4&>(values.rows[i]) = memory.result[warp * strip_rows + row][lane ^ row % 8];
      }
      return values;
    });
  });
}

template <class T, bool Transposed>
__device__ __forceinline__ void run(const Problem& problem, auto prepare, auto finish) {
  if constexpr (compiling_for_hopper) {
    extern __shared__ __align__(1024) uint4 wide_memory[];
    auto& memory = reinterpret_cast<Memory&>(*wide_memory);
    Slots::prepare(memory.barriers, 2);
    const int warpgroup = warp_index() / 4;
    if (warpgroup < 2) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 168;");
      multiply_tiles<T, Transposed>(problem, memory, warpgroup);
    } else if (warpgroup == 2) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 136;");
      finish_tiles<T>(
          problem.shape, memory, [&](const Strip& strip, int half) { prepare(strip, memory.bias[half]); }, finish);
    } else {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
      if (threadIdx.x % warpgroup_threads == 0) load_factors<Transposed>(problem, memory);
    }
  }
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
#define HEADROOM_IN_PAIRS __cluster_dims__(2)
#else
#define HEADROOM_IN_PAIRS
#endif

/// hidden = left rightᵀ + bias, unless that is null, and y = GELU(hidden).
template <class T>
__global__ void __launch_bounds__(threads, 1) HEADROOM_IN_PAIRS
    product_with_gelu(const __grid_constant__ Problem problem, const T* bias, T* hidden,
                      const __grid_constant__ Factor y) {
  run<T, false>(
      problem,
      [&](const Strip& strip, float* staged) {
        // One of a half's two warps is enough, and the first has rows if either has.
        if (warp_index() % 2 == 0) store(staged + threadIdx.x % 32 * 8, strip.parameter<T>(bias));
      },
      [&](const Strip& strip, auto read) {
        const auto read_and_keep = [&](int group) {
          const Group<T> values = read(group);
          strip.write(hidden, group, values);
          return values;
        };
        gelu_of_strip<T, false>(strip, read_and_keep, y);
      });
}

/// The gradient of `hidden`, where that of its GELU is left right. Also makes `y` again.
template <class T>
__global__ void __launch_bounds__(threads, 1) HEADROOM_IN_PAIRS
    product_with_gelu_backward(const __grid_constant__ Problem problem, const T* hidden,
                               const __grid_constant__ Factor y, const __grid_constant__ Gradient of_hidden) {
  run<T, true>(
      problem,
      [&](const Strip& strip, float* /*staged*/) {
#pragma unroll
        for (int row = threadIdx.x % 8; row < strip_rows; row += 8) {
          if (strip.has(row)) prefetch(hidden + strip.offset(row));
        }
      },
      [&](const Strip& strip, auto read) { gelu_backward_of_strip<T, false>(strip, hidden, y, read, of_hidden); });
}

#undef HEADROOM_IN_PAIRS

}  // namespace headroom::kernels::vit::wide
