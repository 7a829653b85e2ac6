// A product of 64 rows by four warps: Hopper's asynchronous `wgmma`, or the same on `mma.sync` for other cards.
// Warp w has rows 16w to 16w + 15 of the left factor and of the sum, in the fragments of `mma.sync`.
#pragma once

#include <headroom/kernels/tensor_core.cuh>
#include <headroom/kernels/wgmma.cuh>

namespace headroom::kernels {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool compiling_for_hopper = true;
#else
inline constexpr bool compiling_for_hopper = false;
#endif

inline constexpr int warpgroup_threads = 128, tile_rows = 64;

/// A thread has columns 2 * (lane % 4) and the next, of every 8, in this row of a tile and in the one 8 below.
__device__ __forceinline__ int row_in_tile() { return threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4; }
__device__ __forceinline__ int column_of(int element) { return element / 4 * 8 + threadIdx.x % 4 * 2 + element % 2; }
constexpr int half_of(int element) { return element / 2 % 2; }

/// Keeps the compiler from moving other uses of `sum` across this point.
template <int N>
__device__ __forceinline__ void pin(float (&sum)[N]) {
#pragma unroll
  for (float& value : sum) asm volatile("" : "+f"(value)::"memory");
}

/// Factors in shared memory are made of lines of 1 to 8 `Groups` of 16 bytes. The groups of a line are permuted by
/// its address, so that the same group of 8 lines in a row meets no bank twice. A factor may start at any line, which
/// is how a convolution shifts it.
template <int Groups>
struct Lines {
  static constexpr int bytes = 16 * Groups;

  static __device__ unsigned swizzled(unsigned address) { return address ^ (address >> 3 & (Groups - 1) << 4); }

  static __device__ std::uint64_t descriptor(unsigned address, unsigned leading_stride, unsigned stride) {
    constexpr std::uint64_t mode = Groups == 8 ? 1 : Groups == 4 ? 2 : Groups == 2 ? 3 : 0;
    return mode << 62 | std::uint64_t{stride >> 4} << 32 | ((address >> 4) + (leading_stride >> 4 << 16));
  }
};

/// 16 deep, with a line for each row or column, in blocks of 8 lines.
template <int Groups, int BlockStride>
struct SharedFactor {
  static constexpr int depth_stride = Groups == 1 ? 8 * 16 : 16;
  unsigned address;

  [[nodiscard]] __device__ std::uint64_t descriptor() const {
    return Lines<Groups>::descriptor(address, depth_stride, BlockStride);
  }
  /// This thread's line of an 8 x 8 matrix.
  [[nodiscard]] __device__ unsigned line(int block, int depth) const {
    return Lines<Groups>::swizzled(address + block * BlockStride + depth * depth_stride +
                                   threadIdx.x % 8 * Lines<Groups>::bytes);
  }
};

/// With a line for each of 16 depths. Further columns, 8 for each group, come at every `Stride`.
template <int Groups, int Stride>
struct TransposedFactor {
  static constexpr int depth_stride = 8 * Lines<Groups>::bytes;
  unsigned address;

  [[nodiscard]] __device__ std::uint64_t descriptor() const {
    return Groups == 1 ? Lines<1>::descriptor(address, depth_stride, Stride)
                       : Lines<Groups>::descriptor(address, Stride, depth_stride);
  }
  [[nodiscard]] __device__ unsigned line(int block, int depth) const {
    return Lines<Groups>::swizzled(address + block / Groups * Stride + block % Groups * 16 + depth * depth_stride +
                                   threadIdx.x % 8 * Lines<Groups>::bytes);
  }
};

template <class T, bool Hopper>
struct Warpgroup {
  /// Before products whose registers have been written since the last.
  static __device__ __forceinline__ void begin() {
    if constexpr (Hopper) begin_products();
  }

  /// sum[64 x 2N] += left[64 x 16] right[16 x 2N]. On Hopper it is only started.
  template <int N>
  static __device__ __forceinline__ void multiply(float (&sum)[N], auto left, auto right) {
    if constexpr (Hopper) {
      wgmma<T>(sum, left.descriptor(), right.descriptor());
    } else {
      unsigned fragment[4];
      load_matrices(fragment, left.line(threadIdx.x / 32 % 4 * 2 + threadIdx.x / 8 % 2, threadIdx.x / 16 % 2));
      multiply_by_warp<false>(sum, fragment, right);
    }
  }

  /// The same with the left factor in registers, and the right one transposed.
  template <int N>
  static __device__ __forceinline__ void multiply_transposed(float (&sum)[N], const unsigned (&left)[4], auto right) {
    if constexpr (Hopper) {
      wgmma_transposed<T>(sum, left, right.descriptor());
    } else {
      multiply_by_warp<true>(sum, left, right);
    }
  }

  /// Closes a group of products, and waits for the groups before it.
  static __device__ __forceinline__ void await_previous() {
    if constexpr (Hopper) {
      commit_products();
      await_products<1>();
    }
  }

  static __device__ __forceinline__ void await_all() {
    if constexpr (Hopper) await_products<0>();
  }

  /// Between the landing of `copy_async`s and the products that read them.
  static __device__ __forceinline__ void see_copies() {
    if constexpr (Hopper) publish_shared();
  }

 private:
  template <bool Transposed, int N>
  static __device__ __forceinline__ void multiply_by_warp(float (&sum)[N], const unsigned (&left)[4], auto right) {
    auto& blocks = reinterpret_cast<float (&)[N / 4][4]>(sum);
#pragma unroll
    for (int block = 0; block < N / 4; block += 2) {
      const bool both = block + 1 < N / 4;
      unsigned b[4];
      load_matrices<Transposed>(b, right.line(block + (both ? threadIdx.x / 16 % 2 : 0), threadIdx.x / 8 % 2));
      multiply_add<T>(blocks[block], left, b[0], b[1]);
      if (both) multiply_add<T>(blocks[block + 1], left, b[2], b[3]);
    }
  }
};

}  // namespace headroom::kernels
