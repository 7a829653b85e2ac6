#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/tuned/tft/pass.hpp>

namespace headroom::ops::tft {

inline bool fuses_loss(const Tensor& x, const Tensor& target, const Tensor& quantiles) {
  return fuses_rows(x, x.size(-1)) && !target.requires_grad() && quantiles.numel() == device::quantile_count;
}

inline Tensor quantile_loss(const Tensor& x, const Affine& head, const Tensor& target, const Tensor& quantiles) {
  Pass pass(x);
  const Operand input = pass.take(x, x.scalar_type());
  const Operand weight = pass.take_summed(head.weight), bias = pass.take_summed(head.bias);
  const Tensor targets = pass.copies.dense(target, at::kFloat), levels = pass.copies.dense(quantiles, at::kFloat);
  pass.copies.run();

  const std::int64_t rows = target.numel();
  const Tensor slopes = pass.empty({rows, device::quantile_count}, at::kFloat), losses = pass.empty({rows}, at::kFloat);
  const auto arguments = [=] {
    return device::QuantileLoss{rows,
                                static_cast<int>(input.value.size(-1)),
                                array(input.value),
                                weight.floats(),
                                bias.floats(),
                                address<float>(targets),
                                address<float>(levels),
                                address<float>(slopes)};
  };
  device::quantile_loss(here(), arguments(), address<float>(losses));

  const Tensor by_row = pass.finish(losses, [=](Gradients& of) {
    of[input] = at::empty_like(input.value);
    device::quantile_loss_backward(
        here(), arguments(), {address<float>(of.outputs[0]), array(of[input]), of.floats(weight), of.floats(bias)});
  })[0];
  return by_row.mean().to(at::result_type(target, quantiles));
}

}  // namespace headroom::ops::tft
