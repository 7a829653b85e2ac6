// Linear layers, folded into the scale and shift that come before them.
#pragma once

#include <headroom/kernels/tft/elements.cuh>

namespace headroom::kernels::tft {

inline constexpr int fold_rows = 16;  // of a block in the backward pass

__device__ __forceinline__ Index slope_index(const Folds& f, const Fold& layer, Index variable, Index row) {
  return layer.joint ? row * f.variables + variable : variable * layer.rows + row;
}

/// A warp takes one row of one variable at a time. A joint layer's row has a block, to sum the offsets.
__global__ void __launch_bounds__(block_threads) fold_kernel(const __grid_constant__ Folds f) {
  __shared__ float offsets[block_warps];
  const Fold& layer = f.layers[blockIdx.y];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const Index first = Index{blockIdx.x} * (layer.joint ? f.variables : block_warps);
  const Index end = min(first + (layer.joint ? f.variables : block_warps), Index{f.variables} * layer.rows);
  float joint_offset = 0;
  for (Index index = first + warp; index < end; index += block_warps) {
    const Index vector = (layer.joint ? index - first : index / layer.rows) * f.width;
    float slope = 0, offset = 0;
    visit(layer.weight, [&](auto* weights) {
#pragma unroll 8
      for (int column = lane; column < f.width; column += 32) {
        const float weight = weights[index * f.width + column];
        offset += weight * f.shift[vector + column];
        if (f.scale != nullptr) slope += weight * f.scale[vector + column];
      }
    });
    slope = warp_sum(slope);
    offset = warp_sum(offset);
    joint_offset += offset;
    if (lane != 0) continue;
    if (f.scale != nullptr) visit(layer.slope, [&](auto* slopes) { slopes[index] = slope; });
    if (!layer.joint) layer.offset[index] = offset + layer.bias[index];
  }
  if (!layer.joint || first >= end) return;
  if (lane == 0) offsets[warp] = joint_offset;
  __syncthreads();
  if (threadIdx.x != 0) return;
  float offset = layer.bias[blockIdx.x];
  for (const float part : offsets) offset += part;
  layer.offset[blockIdx.x] = offset;
}

/// A block takes some rows of one variable, and a thread a column.
__global__ void __launch_bounds__(block_threads) fold_backward_kernel(const __grid_constant__ Folds f) {
  const Fold& layer = f.layers[blockIdx.y];
  const Index variable = blockIdx.x % f.variables;
  const int first = blockIdx.x / f.variables * fold_rows;
  if (first >= layer.rows) return;
  for (int column = threadIdx.x; column < f.width; column += block_threads) {
    const Index at = variable * f.width + column;
    const float scale = f.scale != nullptr ? f.scale[at] : 0, shift = f.shift[at];
    float gradients[fold_rows], scale_sum = 0, shift_sum = 0;
    visit(layer.weight, [&](auto* weights) {
#pragma unroll
      for (int i = 0; i < fold_rows; ++i) {
        const int row = min(first + i, layer.rows - 1);
        const Index index = slope_index(f, layer, variable, row);
        const float weight = weights[index * f.width + column];
        const float of_slope = f.scale != nullptr ? layer.slope_gradient[index] : 0;
        const float of_offset = layer.offset_gradient[layer.joint ? row : index];
        gradients[i] = of_slope * scale + of_offset * shift;
        scale_sum += row == first + i ? of_slope * weight : 0;
        shift_sum += row == first + i ? of_offset * weight : 0;
      }
    });
#pragma unroll
    for (int i = 0; i < fold_rows; ++i) {
      if (first + i >= layer.rows) break;
      layer.weight_gradient[slope_index(f, layer, variable, first + i) * f.width + column] = gradients[i];
    }
    if (f.scale != nullptr) atomicAdd(f.scale_sum + at, scale_sum);
    atomicAdd(f.shift_sum + at, shift_sum);
  }
}

/// A row of blocks for each layer, as long as the longest needs.
template <class Count>
dim3 fold_grid(const Folds& folds, Count blocks_of) {
  dim3 grid(0, 0);
  for (const Fold& layer : folds.layers) {
    if (layer.rows > 0) grid = dim3(std::max<unsigned>(grid.x, blocks_of(layer)), grid.y + 1);
  }
  return grid;
}

void fold(const Launch& on, const Folds& folds) {
  const dim3 grid = fold_grid(folds, [&](const Fold& layer) {
    return layer.joint ? layer.rows : ceil_div(Index{folds.variables} * layer.rows, block_warps);
  });
  launch(fold_kernel, on, {grid, block_threads}, folds);
}

void fold_backward(const Launch& on, const Folds& folds) {
  const dim3 grid =
      fold_grid(folds, [&](const Fold& layer) { return folds.variables * ceil_div(layer.rows, fold_rows); });
  launch(fold_backward_kernel, on, {grid, block_threads}, folds);
}

}  // namespace headroom::kernels::tft
