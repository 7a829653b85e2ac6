// What a warp's lanes do together.
#pragma once

namespace headroom::kernels {

inline constexpr unsigned all_lanes = 0xffffffff;

/// The sum over the lanes that differ only in the bits from `Low` up to, but not including, `High`. All get it.
template <int High = 32, int Low = 1, class T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
  for (int bit = High / 2; bit >= Low; bit /= 2) value += __shfl_xor_sync(all_lanes, value, bit);
  return value;
}

/// Shows the compiler that all lanes have the same value, so that it can use uniform registers and branches.
__device__ __forceinline__ int warp_uniform(unsigned value) { return __shfl_sync(all_lanes, value, 0); }
__device__ __forceinline__ int warp_index() { return warp_uniform(threadIdx.x / 32); }

}  // namespace headroom::kernels
