// The last linear layer and the quantile loss of its three predictions.
#pragma once

#include <headroom/kernels/tft/rows.cuh>

namespace headroom::kernels::tft {

template <class T>
__global__ void __launch_bounds__(block_threads) quantile_loss_kernel(const QuantileLoss q, float* losses) {
  const Columns<T> columns(q.width);
  const Index wanted = Index{blockIdx.x} * columns.rows_at_once() + columns.row_in_block(),
              row = min(wanted, q.rows - 1);
  const bool writes = row == wanted && columns.leads();
  const Values x = columns.read(q.x, row * q.width);
  float loss = 0;
#pragma unroll
  for (int k = 0; k < quantile_count; ++k) {
    const Values weight = columns.read(q.weight + k * q.width);
    const float error = q.target[row] - q.bias[k] - columns.row_sum([&](int i) { return x[i] * weight[i]; });
    const float slope = q.quantiles[k] - (error > 0 ? 0 : error < 0 ? 1 : 0.5F);  // a tie shares, as `maximum` does
    loss += slope * error;
    if (writes) q.slopes[row * quantile_count + k] = -slope / quantile_count;
  }
  if (writes) losses[row] = loss / quantile_count;
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    quantile_loss_backward_kernel(const QuantileLoss q, const QuantileLossGradients d) {
  const Columns<T> columns(q.width);
  Values weights[quantile_count], weight_sums[quantile_count] = {}, bias_sums{};
#pragma unroll
  for (int k = 0; k < quantile_count; ++k) weights[k] = columns.read(q.weight + k * q.width);
  const Index rows = columns.rows_at_once();
  for (Index row = blockIdx.x * rows + columns.row_in_block(); row < q.rows; row += gridDim.x * rows) {
    const Values x = columns.read(q.x, row * q.width);
    Values of_x{};
#pragma unroll
    for (int k = 0; k < quantile_count; ++k) {
      const float gradient = d.losses[row] * q.slopes[row * quantile_count + k];
      bias_sums[k] += gradient;
#pragma unroll
      for (int i = 0; i < piece; ++i) {
        of_x[i] += gradient * weights[k][i];
        weight_sums[k][i] += gradient * x[i];
      }
    }
    columns.write(d.x, row * q.width, of_x);
  }
#pragma unroll
  for (int k = 0; k < quantile_count; ++k) columns.add_columns(d.weight_sum + k * q.width, weight_sums[k]);
  columns.add_columns(d.bias_sum, bias_sums, quantile_count);
}

void quantile_loss(const Launch& on, const QuantileLoss& q, float* losses) {
  const unsigned blocks = ceil_div(q.rows, rows_at_once(q.width));
  with_layout(q.x.type, q.width,
              [&]<class T>() { launch(quantile_loss_kernel<T>, on, {blocks, block_threads}, q, losses); });
}

void quantile_loss_backward(const Launch& on, const QuantileLoss& q, const QuantileLossGradients& gradients) {
  const unsigned blocks = std::min<Index>(ceil_div(q.rows, rows_at_once(q.width)), on.multiprocessors);
  with_layout(q.x.type, q.width,
              [&]<class T>() { launch(quantile_loss_backward_kernel<T>, on, {blocks, block_threads}, q, gradients); });
}

}  // namespace headroom::kernels::tft
