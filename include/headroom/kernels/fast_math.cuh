// Functions on the special-function unit. Each instruction is within 2 units in the last place, and gives zero for a
// result below 1e-38.
#pragma once

#include <numbers>

namespace headroom::kernels {

inline constexpr float log2_e = std::numbers::log2e_v<float>;

__device__ __forceinline__ float exp2_fast(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

__device__ __forceinline__ float exp_fast(float exponent) { return exp2_fast(exponent * log2_e); }

__device__ __forceinline__ float reciprocal_fast(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

__device__ __forceinline__ float sigmoid(float x) { return reciprocal_fast(1 + exp_fast(-x)); }

}  // namespace headroom::kernels
