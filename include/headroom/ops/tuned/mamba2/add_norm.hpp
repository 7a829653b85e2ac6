#pragma once

#include <headroom/ops/tuned/mamba2/partial_sums.hpp>

namespace headroom::ops::fused_mamba {

/// Returns `residual + update` in the weight's type, and its norm in the update's. Each is [rows, d_model].
struct AddNorm : torch::autograd::Function<AddNorm> {
  static device::Norm norm_of(const Tensor& x, const Tensor& weight) {
    return {x.size(0), static_cast<int>(x.size(1)), address(weight)};
  }

  static variable_list forward(AutogradContext* context, const std::optional<Tensor>& residual, const Tensor& update,
                               const Tensor& weight) {
    const Tensor sum = at::empty_like(update, weight.options()), normed = at::empty_like(update);
    device::add_norm(here(), types_of(update, weight), norm_of(update, weight), residual ? address(*residual) : nullptr,
                     address(update), address(sum), address(normed));
    context->set_materialize_grads(false);
    context->save_for_backward({sum, weight});
    context->saved_data["adds"] = residual.has_value();
    return {sum, normed};
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    expect_first_derivative();
    const variable_list saved = context->get_saved_variables();
    const Tensor &sum = saved[0], &weight = saved[1], &d_sum = gradients[0], d_normed = gradients[1].contiguous();
    const device::Types types = types_of(d_normed, weight);
    const bool adds = context->saved_data["adds"].toBool(), same_type = types.compute == types.weights;
    const Tensor d_update = at::empty_like(d_normed), wide = adds && !same_type ? at::empty_like(sum) : Tensor();
    PartialSums sums;
    device::add_norm_backward(here(), types, norm_of(sum, weight), address(sum), address(d_sum), address(d_normed),
                              address(wide), address(d_update),
                              sums.add(weight, device::norm_parts(here(), sum.size(0))));
    return {adds && same_type ? d_update : wide, d_update, sums.finish(types)[0]};
  }
};

}  // namespace headroom::ops::fused_mamba
