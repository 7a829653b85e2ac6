// Finishes several weights' gradients in one launch. Unlike atomics, it gives the same sums every time.
#pragma once

#include <headroom/kernels/device.cuh>
#include <headroom/kernels/mamba2/launchers.hpp>

namespace headroom::kernels::mamba2 {

/// Blocks are 32 x 32, and the grid has one for each 32 columns of each sum.
template <class W>
__global__ void sum_rows(const __grid_constant__ Sums sums) {
  const Sum* sum = sums.each.data();
  int first = blockIdx.x * 32;
  for (; first >= sum->columns; ++sum) first -= round_up(sum->columns, 32);

  __shared__ float by_thread[32][33];
  float total = 0;
  if (const int column = first + threadIdx.x; column < sum->columns) {
#pragma unroll 8
    for (Index row = threadIdx.y; row < sum->rows; row += 32) total += sum->parts[row * sum->columns + column];
  }
  by_thread[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  total = warp_sum(by_thread[threadIdx.x][threadIdx.y]);
  const int column = first + threadIdx.y;
  if (threadIdx.x == 0 && column < sum->columns) static_cast<W*>(sum->result)[column] = static_cast<W>(total);
}

}  // namespace headroom::kernels::mamba2
