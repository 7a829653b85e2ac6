// Attention's scale, mask, softmax and mean over the heads. No head's probabilities are ever stored.
#pragma once

#include <headroom/kernels/tft/elements.cuh>

namespace headroom::kernels::tft {

/// What a block reads for its query, of one item.
template <class T>
struct QueryScores {
  __device__ explicit QueryScores(const HeadAverage& heads)
      : a(heads), query(blockIdx.x % a.queries), first_row(blockIdx.x / a.queries * a.heads * a.queries + query) {}

  __device__ Index row(int head) const { return first_row + head * a.queries; }
  __device__ T& stored(int head, Index step) const {
    return static_cast<T*>(a.scores.data)[row(head) * a.steps + step];
  }
  __device__ float scaled(int head, Index step) const {
    const float score = static_cast<float>(stored(head, step)) * a.scale;
    return a.visible[query * a.steps + step] ? score : -INFINITY;
  }
  __device__ float probability(int head, Index step) const {
    return exp_fast(scaled(head, step) - a.log_sums[row(head)]);
  }

  const HeadAverage& a;
  Index query, first_row;
};

template <class T>
__global__ void __launch_bounds__(block_threads)
    average_heads_kernel(const __grid_constant__ HeadAverage a, T* average) {
  const QueryScores<T> scores(a);
  const int lane = threadIdx.x % 32;
  for (int head = threadIdx.x / 32; head < a.heads; head += block_warps) {
    float most = -INFINITY, sum = 0;
#pragma unroll 4
    for (Index step = lane; step < a.steps; step += 32) most = fmaxf(most, scores.scaled(head, step));
    for (int bit = 16; bit > 0; bit /= 2) most = fmaxf(most, __shfl_xor_sync(all_lanes, most, bit));
#pragma unroll 4
    for (Index step = lane; step < a.steps; step += 32) sum += exp_fast(scores.scaled(head, step) - most);
    sum = warp_sum(sum);
    if (lane == 0) a.log_sums[scores.row(head)] = most + logf(sum);
  }
  __syncthreads();
  for (Index step = threadIdx.x; step < a.steps; step += block_threads) {
    float sum = 0;
#pragma unroll 4
    for (int head = 0; head < a.heads; ++head) sum += scores.probability(head, step);
    average[blockIdx.x * a.steps + step] = sum / a.heads;
  }
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    average_heads_backward_kernel(const __grid_constant__ HeadAverage a, const T* average_gradient) {
  const QueryScores<T> scores(a);
  const T* gradient = average_gradient + blockIdx.x * a.steps;
  const int lane = threadIdx.x % 32;
  for (int head = threadIdx.x / 32; head < a.heads; head += block_warps) {
    float mean = 0;
#pragma unroll 4
    for (Index step = lane; step < a.steps; step += 32) {
      mean += scores.probability(head, step) * static_cast<float>(gradient[step]);
    }
    mean = warp_sum(mean);
    for (Index step = lane; step < a.steps; step += 32) {
      scores.stored(head, step) =
          scores.probability(head, step) * (static_cast<float>(gradient[step]) - mean) * (a.scale / a.heads);
    }
  }
}

void average_heads(const Launch& on, const HeadAverage& heads, void* average) {
  const unsigned blocks = heads.items * heads.queries;
  with_type(heads.scores.type,
            [&]<class T>() { launch(average_heads_kernel<T>, on, {blocks, block_threads}, heads, average); });
}

void average_heads_backward(const Launch& on, const HeadAverage& heads, const void* average_gradient) {
  const unsigned blocks = heads.items * heads.queries;
  with_type(heads.scores.type, [&]<class T>() {
    launch(average_heads_backward_kernel<T>, on, {blocks, block_threads}, heads, average_gradient);
  });
}

}  // namespace headroom::kernels::tft
