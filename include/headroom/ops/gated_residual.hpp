#pragma once

#include <headroom/ops/gate_add_norm.hpp>

#include <span>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/tft/gated_residual.hpp>
#endif

namespace headroom::ops {

/// Whether `gated_residual` may fold the outer layer into the gate's, and so have fewer products.
inline bool folds_outer_layer([[maybe_unused]] const ResidualWeights& weights) {
#ifdef HEADROOM_KERNELS
  return tft::fuses_residual(weights);
#else
  return false;
#endif
}

/// TFT's gated residual network. context: [batch, hidden], the same for every step, if the network has one.
inline at::Tensor gated_residual(const at::Tensor& x, const at::Tensor& context, const ResidualWeights& weights) {
#ifdef HEADROOM_KERNELS
  if (tft::fuses_residual(weights)) return tft::gated_residuals(x, context, {&weights, 1}).squeeze(0);
#endif
  ran_stock("gated_residual");
  at::Tensor y = linear(x, weights.inner);
  if (weights.context.weight.defined()) y = y + linear(context, weights.context).unsqueeze(1);
  const at::Tensor branch = linear(at::elu(y), weights.outer);
  return gate_add_norm(branch, weights.shortcut.weight.defined() ? linear(x, weights.shortcut) : x, weights.out);
}

/// Networks of one shape and without a context, all on the same input.
inline std::vector<at::Tensor> gated_residuals(const at::Tensor& x, std::span<const ResidualWeights> networks) {
#ifdef HEADROOM_KERNELS
  if (tft::fuses_residual(networks[0])) return tft::gated_residuals(x, {}, networks).unbind();
#endif
  std::vector<at::Tensor> results;
  for (const ResidualWeights& weights : networks) results.push_back(gated_residual(x, {}, weights));
  return results;
}

}  // namespace headroom::ops
