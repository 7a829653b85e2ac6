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

inline constexpr int warpgroup_threads = 128;

/// A factor, 16 deep, in shared memory as blocks of 8 lines of 16 contiguous bytes. A line is 8 depths, or if the
/// factor is transposed 8 columns. It may start at any line, which is how a convolution shifts it.
template <int DepthStride, int BlockStride>
struct SharedFactor {
  unsigned address;

  [[nodiscard]] __device__ std::uint64_t descriptor() const {
    return std::uint64_t{BlockStride >> 4} << 32 | ((address >> 4) + (DepthStride >> 4 << 16));
  }
  [[nodiscard]] __device__ unsigned line(int block, int depth) const {
    return address + block * BlockStride + depth * DepthStride + threadIdx.x % 8 * 16;
  }
};

template <class T, bool Hopper>
struct Warpgroup {
  /// Before products whose registers have been written since the last.
  static __device__ __forceinline__ void begin() {
    if constexpr (Hopper) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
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
    if constexpr (Hopper)
      asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 1;" ::: "memory");
  }

  static __device__ __forceinline__ void await_all() {
    if constexpr (Hopper) asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  }

  /// Keeps the compiler from moving other uses of `sum` across this point.
  template <int N>
  static __device__ __forceinline__ void pin(float (&sum)[N]) {
#pragma unroll
    for (float& value : sum) asm volatile("" : "+f"(value)::"memory");
  }

  /// Between the landing of `copy_async`s and the products that read them.
  static __device__ __forceinline__ void see_copies() {
    if constexpr (Hopper) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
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
