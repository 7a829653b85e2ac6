// Arrays whose type is known only at run time, and the functions of one number that the kernels share.
#pragma once

#include <headroom/kernels/device.cuh>
#include <headroom/kernels/tft/launchers.hpp>

namespace headroom::kernels::tft {

inline constexpr int block_threads = 256, block_warps = block_threads / 32;

/// What a thread moves at once.
inline constexpr int piece = 8;
using Values = Pack<float, piece>;

template <class Visitor>
__device__ __forceinline__ auto visit(const Array& array, Visitor visitor) {
  if (array.type == Type::f32) return visitor(static_cast<float*>(array.data));
  if (array.type == Type::bf16) return visitor(static_cast<Bf16*>(array.data));
  return visitor(static_cast<F16*>(array.data));
}

__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// `__expf` without its care for results below 1e-38, which doubles its instructions.
__device__ __forceinline__ float exponential(float x) { return exp2_fast(x * 1.44269504F); }

__device__ __forceinline__ float sigmoid(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1 + exponential(-x)));
  return result;
}

}  // namespace headroom::kernels::tft
