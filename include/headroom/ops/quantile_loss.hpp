#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/dispatch.hpp>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/tft/quantile_loss.hpp>
#endif

namespace headroom::ops {

/// The mean quantile loss of `head(x)`, which has a prediction for each quantile. target: [..., 1].
inline at::Tensor quantile_loss(at::Tensor x, const Affine& head, const at::Tensor& target,
                                const at::Tensor& quantiles) {
#ifdef HEADROOM_KERNELS
  if (tft::fuses_loss(x, target, quantiles)) return tft::quantile_loss(x, head, target, quantiles);
#endif
  ran_stock("quantile_loss");
  x = linear(x, head);
  x = target - x;
  at::Tensor loss = quantiles * x;
  loss = at::maximum(loss, (quantiles - 1) * x);
  return loss.mean();
}

}  // namespace headroom::ops
