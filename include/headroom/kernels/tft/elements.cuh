// Arrays whose type is known only at run time.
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

}  // namespace headroom::kernels::tft
