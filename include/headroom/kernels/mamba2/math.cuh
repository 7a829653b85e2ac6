// What Mamba-2's element-wise code shares.
#pragma once

#include <headroom/kernels/device.cuh>

namespace headroom::kernels::mamba2 {

struct Silu {
  float value, slope;
};

__device__ __forceinline__ Silu silu(float x) {
  const float gate = sigmoid(x), value = x * gate;
  return {value, fmaf(value, 1 - gate, gate)};
}

/// A loop that is always unrolled, so that arrays which it indexes stay in registers.
template <int Count, class Body>
__device__ __forceinline__ void unrolled(Body body) {
#pragma unroll
  for (int i = 0; i < Count; ++i) body(i);
}

}  // namespace headroom::kernels::mamba2
