#pragma once

#include <headroom/ops/gated_residual.hpp>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/tft/select_variables.hpp>
#endif

namespace headroom::ops {

/// Whether `select_variables` folds the embeddings into the layers that read them, and so has fewer products.
inline bool folds_embeddings([[maybe_unused]] const SelectionWeights& weights) {
#ifdef HEADROOM_KERNELS
  return tft::fuses_selection(weights);
#else
  return false;
#endif
}

namespace detail {
inline at::Tensor transform_each(const at::Tensor& embedded, const std::vector<ResidualWeights>& each) {
  std::vector<at::Tensor> variables = embedded.unbind(-2);
  for (std::size_t i = 0; i < variables.size(); ++i) variables[i] = gated_residual(variables[i], {}, each[i]);
  return at::stack(variables, -2);
}
}  // namespace detail

/// Embeds and transforms each variable of x, [..., variables], and blends them with weights that depend on all.
inline at::Tensor select_variables(const at::Tensor& x, const at::Tensor& context, const SelectionWeights& weights) {
#ifdef HEADROOM_KERNELS
  if (tft::fuses_selection(weights) && !x.requires_grad()) return tft::select_variables(x, context, weights);
#endif
  ran_stock("select_variables");
  const at::Tensor embedded = x.unsqueeze(-1) * weights.scale + weights.shift;  // [..., variables, hidden]
  const at::Tensor shares = gated_residual(embedded.flatten(-2), context, weights.weigh).softmax(-1);
  const at::Tensor values = detail::transform_each(embedded, weights.each);
  return (values * shares.unsqueeze(-1)).sum(-2);
}

}  // namespace headroom::ops
