// What the card's kernels share: the sigmoid, and sums over the lanes that work for one unit.
#pragma once

#include <headroom/kernels/device.cuh>
#include <headroom/kernels/liquid/cell.hpp>

namespace headroom::kernels::liquid {

/// Two operations of the special function unit, which bounds all these kernels.
struct SpecialFunctions {
  __device__ __forceinline__ static void squash(float& z) { z = reciprocal_fast(1 + exp2_fast(z)); }
};

/// `lanes` is a power of two. All of them get the sums.
template <class Pass>
__device__ __forceinline__ Fraction sum_lanes(Fraction sums, int lanes) {
#pragma unroll
  for (int bit = 1; bit < 32; bit *= 2) {
    if (bit >= lanes) break;
    sums.drive += __shfl_xor_sync(all_lanes, sums.drive, bit);
    if constexpr (!Pass::reversed) sums.conductance += __shfl_xor_sync(all_lanes, sums.conductance, bit);
  }
  return sums;
}

}  // namespace headroom::kernels::liquid
