#pragma once

#include <headroom/ops/dispatch.hpp>
#include <headroom/ops/tft_operands.hpp>

#include <cmath>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/tft/shared_value_attention.hpp>
#endif

namespace headroom::ops {

/// TFT's attention, whose heads are averaged and read one value.
/// queries: [batch, horizon, width]; x: [batch, steps, width]; visible: [horizon, steps], nonzero for a readable step.
inline at::Tensor shared_value_attention(const at::Tensor& queries, const at::Tensor& x,
                                         const SharedValueWeights& weights, std::int64_t heads,
                                         const at::Tensor& visible) {
#ifdef HEADROOM_KERNELS
  if (fuses(x)) return tft::shared_value_attention(queries, x, weights, heads, visible);
#endif
  ran_stock("shared_value_attention");
  const at::Tensor q = linear(queries, weights.query).unflatten(-1, {heads, -1}).transpose(1, 2);
  const at::Tensor k = linear(x, weights.key).unflatten(-1, {heads, -1}).transpose(1, 2);
  at::Tensor scores = at::matmul(q, k.mT()) / std::sqrt(static_cast<double>(q.size(-1)));
  scores = scores.masked_fill(visible.logical_not(), -std::numeric_limits<double>::infinity());
  at::Tensor y = scores.softmax(-1).mean(1);
  y = at::matmul(y, linear(x, weights.value));
  return linear(y, weights.mix);
}

}  // namespace headroom::ops
