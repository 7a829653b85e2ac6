// Linear layers, folded into the scale and shift that come before them.
#pragma once

#include <headroom/kernels/tft/elements.cuh>

namespace headroom::kernels::tft {

inline constexpr int fold_rows = 16;  // of a block in the backward pass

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
    if (f.scale != nullptr) layer.slope[index] = slope;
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
__global__ void __launch_bounds__(block_threads, 4) fold_backward_kernel(const __grid_constant__ Folds f) {
  __shared__ float of_slope[fold_rows], of_offset[fold_rows];
  const Fold& layer = f.layers[blockIdx.y];
  const Index variable = blockIdx.x % f.variables, first_row = blockIdx.x / f.variables * fold_rows;
  const int rows = min(layer.rows - first_row, Index{fold_rows}), step = layer.joint ? f.variables : 1;
  if (rows <= 0) return;
  const Index first = layer.joint ? first_row * f.variables + variable : variable * layer.rows + first_row;
  if (const int row = threadIdx.x; row < fold_rows) {
    of_slope[row] = row < rows && f.scale != nullptr ? layer.slope_gradient[first + row * step] : 0;
    of_offset[row] = row < rows ? layer.offset_gradient[(layer.joint ? first_row : first) + row] : 0;
  }
  __syncthreads();
  const int stride = step * f.width;
  for (int column = threadIdx.x; column < f.width; column += block_threads) {
    const Index vector = variable * f.width + column, at = first * f.width + column;
    const float scale = f.scale != nullptr ? f.scale[vector] : 0, shift = f.shift[vector];
    float scale_sum = 0, shift_sum = 0;
    visit(layer.weight, [&](auto* weights) {
#pragma unroll
      for (int row = 0; row < fold_rows; ++row) {
        const float weight = (weights + at)[min(row, rows - 1) * stride];
        scale_sum += of_slope[row] * weight;
        shift_sum += of_offset[row] * weight;
      }
    });
    for (int row = 0; row < rows; ++row)
      layer.weight_gradient[at + row * stride] = of_slope[row] * scale + of_offset[row] * shift;
    if (f.scale != nullptr) atomicAdd(f.scale_sum + vector, scale_sum);
    atomicAdd(f.shift_sum + vector, shift_sum);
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
