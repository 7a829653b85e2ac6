// Exponentials on the special-function unit, which are good to two units in float32's last place.
#pragma once

#include <headroom/kernels/device.cuh>

#include <numbers>

namespace headroom::kernels::mamba2 {

inline constexpr float log2_e = std::numbers::log2e_v<float>;

struct Silu {
  float value, slope;
};

__device__ __forceinline__ Silu silu(float x) {
  float sigmoid;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(sigmoid) : "f"(1 + exp2_fast(-log2_e * x)));
  const float value = x * sigmoid;
  return {value, fmaf(value, 1 - sigmoid, sigmoid)};
}

/// A loop that is always unrolled, so that arrays which it indexes stay in registers.
template <int Count, class Body>
__device__ __forceinline__ void unrolled(Body body) {
#pragma unroll
  for (int i = 0; i < Count; ++i) body(i);
}

}  // namespace headroom::kernels::mamba2
