// The sum of a warpgroup's product, as its threads hold it.
#pragma once

#include <headroom/kernels/warpgroup.cuh>

namespace headroom::kernels::vit {

inline constexpr int tile_rows = 64;

/// A thread has columns 2 * (lane % 4) and the next, of every 8, in this row of a tile and in the one 8 below.
__device__ __forceinline__ int row_in_tile() { return threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4; }
__device__ __forceinline__ int column_of(int element) { return element / 4 * 8 + threadIdx.x % 4 * 2 + element % 2; }
constexpr int half_of(int element) { return element / 2 % 2; }

/// The compiler keeps what it knows to be the same in a whole warp in uniform registers.
__device__ __forceinline__ int warp_index() { return __shfl_sync(all_lanes, threadIdx.x / 32, 0); }

template <class T>
__device__ __forceinline__ unsigned pack_pair(float low, float high) {
  const Pack<T, 2> pair = convert<T>(Pack<float, 2>{low, high});
  return reinterpret_cast<const unsigned&>(pair);
}

}  // namespace headroom::kernels::vit
