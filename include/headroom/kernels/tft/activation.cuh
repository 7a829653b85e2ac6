// The ELU inside a gated residual network, with what is added before it.
#pragma once

#include <headroom/kernels/tft/rows.cuh>

namespace headroom::kernels::tft {

/// A block stays within one network and one item, whose steps it shares with `chunks` - 1 others.
struct ActivationBlock {
  __device__ ActivationBlock(const Activation& a, unsigned chunks)
      : network(blockIdx.x % a.networks),
        chunk(blockIdx.x / a.networks % chunks),
        item(blockIdx.x / a.networks / chunks),
        first_row((network * a.items + item) * a.steps) {}

  __device__ float x(const Activation& a, Index step) const {
    return a.x[(item * a.steps + step) * a.networks + network];
  }

  Index network, chunk, item, first_row;
};

template <class T>
__device__ __forceinline__ float elu(float y) {
  constexpr bool coarse = std::is_same_v<T, Bf16> || std::is_same_v<T, F16>;
  return y > 0 ? y : coarse ? exp_fast(y) - 1 : expm1f(y);
}

template <class T, bool Embeds>
__global__ void __launch_bounds__(block_threads) activate_kernel(const Activation a, unsigned chunks) {
  const Columns<T> columns(a.width);
  const ActivationBlock block(a, chunks);
  Values bias = columns.read(a.bias + block.network * a.width), slope{};
  if constexpr (Embeds) {
    slope = columns.read(a.slope + block.network * a.width);
  } else if (a.context != nullptr) {
    const Values context = columns.read(a.context + block.item * a.width);
#pragma unroll
    for (int i = 0; i < piece; ++i) bias[i] += context[i];
  }
  const int rows = columns.rows_at_once();
  for (Index step = block.chunk * rows + columns.row_in_block(); step < a.steps; step += chunks * rows) {
    const Index row = (block.first_row + step) * a.width;
    const float x = Embeds ? block.x(a, step) : 1;
    Values values = Embeds ? slope : columns.read(a.values, row);
#pragma unroll
    for (int i = 0; i < piece; ++i) values[i] = elu<T>(x * values[i] + bias[i]);
    columns.write(a.values, row, values);
  }
}

template <class T, bool Embeds>
__global__ void __launch_bounds__(block_threads)
    activate_backward_kernel(const Activation a, const ActivationGradients d, unsigned chunks) {
  const Columns<T> columns(a.width);
  const ActivationBlock block(a, chunks);
  Values bias{}, slope{}, bias_sum{}, slope_sum{};
  if constexpr (Embeds) {
    bias = columns.read(a.bias + block.network * a.width);
    slope = columns.read(a.slope + block.network * a.width);
  }
  const int rows = columns.rows_at_once();
  const Index stride = chunks * rows;
  for (Index step = block.chunk * rows + columns.row_in_block(); step < a.steps; step += stride) {
    const Index row = (block.first_row + step) * a.width;
    if (Embeds && step + 2 * stride < a.steps) columns.prefetch(d.values, row + 2 * stride * a.width);
    const float x = Embeds ? block.x(a, step) : 0;
    const Values out = Embeds ? Values{} : columns.read(a.values, row);
    Values gradient = columns.read(d.values, row);
#pragma unroll
    for (int i = 0; i < piece; ++i) {
      gradient[i] *= Embeds ? exp_fast(fminf(x * slope[i] + bias[i], 0)) : fminf(out[i], 0) + 1;
      bias_sum[i] += gradient[i];
      slope_sum[i] += gradient[i] * x;
    }
    if constexpr (!Embeds) columns.write(d.values, row, gradient);
  }
  columns.add_columns(d.bias_sum + block.network * a.width, bias_sum);
  if constexpr (Embeds) {
    columns.add_columns(d.slope_sum + block.network * a.width, slope_sum);
  } else if (d.context_sum != nullptr) {
    columns.add_columns(d.context_sum + block.item * a.width, bias_sum);
  }
}

/// Enough for `blocks` in all, if the steps allow.
inline unsigned activation_chunks(const Activation& a, int blocks) {
  return std::clamp<Index>(blocks / (a.networks * a.items), 1, ceil_div(a.steps, rows_at_once(a.width)));
}

void activate(const Launch& on, const Activation& a) {
  const unsigned chunks = activation_chunks(a, 12 * on.multiprocessors), blocks = a.networks * a.items * chunks;
  with_layout(a.values.type, a.width, [&]<class T>() {
    launch(a.x != nullptr ? activate_kernel<T, true> : activate_kernel<T, false>, on, {blocks, block_threads}, a,
           chunks);
  });
}

void activate_backward(const Launch& on, const Activation& a, const ActivationGradients& gradients) {
  const unsigned chunks = activation_chunks(a, 4 * on.multiprocessors), blocks = a.networks * a.items * chunks;
  with_layout(a.values.type, a.width, [&]<class T>() {
    launch(a.x != nullptr ? activate_backward_kernel<T, true> : activate_backward_kernel<T, false>, on,
           {blocks, block_threads}, a, gradients, chunks);
  });
}

}  // namespace headroom::kernels::tft
