#pragma once

#include <headroom/ops/tft_operands.hpp>
#include <headroom/ops/tuned/tft/pass.hpp>

#include <cmath>

namespace headroom::ops::tft {

/// The inputs are taken with their steps first. One stride then leads through every head of every item, and no
/// product needs a copy.
inline Tensor shared_value_attention(const Tensor& queries, const Tensor& x, const SharedValueWeights& weights,
                                     std::int64_t heads, const Tensor& visible) {
  const std::int64_t items = x.size(0), steps = x.size(1), horizon = queries.size(1);
  const std::int64_t head_width = weights.key.weight.size(0) / heads;
  const Tensor queries_by_step = queries.transpose(0, 1), x_by_step = x.transpose(0, 1);
  Pass pass(x);
  const Operand asking = pass.take(queries_by_step), asked = pass.take(x_by_step);
  const Operand query = pass.take(weights.query.weight), key = pass.take(weights.key.weight);
  const Operand value = pass.take(weights.value.weight), mix = pass.take(weights.mix.weight);
  pass.copies.run();

  const auto split = [items](const Tensor& rows, std::int64_t parts) {  // to [items * parts, steps, width / parts]
    return rows.view({-1, items * parts, rows.size(2) / parts}).transpose(0, 1);
  };
  const Tensor q = product(matrices(asking.value), query.value.mT());
  const Tensor k = product(matrices(asked.value), key.value.mT());
  const Tensor v = product(matrices(asked.value), value.value.mT());
  const Tensor scores = product(split(q, heads), split(k, heads).mT());
  const Tensor mask = visible.to(at::kBool).contiguous();
  const Tensor log_sums = pass.empty({items, heads, horizon}, at::kFloat);
  const auto softmax = [=] {
    return device::HeadAverage{items,
                               horizon,
                               steps,
                               static_cast<int>(heads),
                               static_cast<float>(1 / std::sqrt(head_width)),
                               array(scores),
                               address<bool>(mask),
                               address<float>(log_sums)};
  };
  const Tensor average = pass.empty({items, horizon, steps}, pass.type);
  device::average_heads(here(), softmax(), address(average));
  const Tensor read = product(average, split(v, 1)).view({1, items * horizon, -1});
  const Tensor out = product(read, mix.value.mT()).view({items, horizon, -1});

  return pass.finish(out, [=, queries_type = queries.scalar_type(), x_type = x.scalar_type()](Gradients& of) {
    const auto joined_product = [&](const Tensor& like, std::int64_t parts, const Tensor& a, const Tensor& b) {
      Tensor rows = at::empty_like(like);
      set_product(split(rows, parts), a, b);
      return rows;
    };
    const Tensor of_out = of.outputs[0].view({1, items * horizon, -1});
    of[mix] = weight_gradient(of_out, read);
    const Tensor of_read = product(of_out, mix.value).view({items, horizon, -1});
    const Tensor of_v = joined_product(v, 1, average.mT(), of_read);
    device::average_heads_backward(here(), softmax(), address(product(of_read, split(v, 1).mT())));
    const Tensor& of_scores = scores;
    const Tensor of_q = joined_product(q, heads, of_scores, split(k, heads));
    const Tensor of_k = joined_product(k, heads, of_scores.mT(), split(q, heads));
    of[query] = weight_gradient(of_q, matrices(asking.value));
    of[key] = weight_gradient(of_k, matrices(asked.value));
    of[value] = weight_gradient(of_v, matrices(asked.value));
    of[asking] = product(of_q, query.value, queries_type);
    of[asked] = product(of_k, key.value, x_type);
    add_product(of[asked], of_v, value.value);
  })[0];
}

}  // namespace headroom::ops::tft
