#pragma once

#include <headroom/ops/tuned/tft/gate_add_norm.hpp>

namespace headroom::ops::tft {

inline bool fuses_residual(const ResidualWeights& weights) {
  const Tensor& inner = weights.inner.weight;
  return fuses_rows(inner, std::ranges::max(inner.sizes())) && !weights.shortcut.weight.defined();
}

/// A stack of gated residual networks on one input, all but their skip. It multiplies in the type of `inner`.
class Residual {
 public:
  Residual(Pass& pass, const Layers& inner, const Tensor& context, std::span<const ResidualWeights> networks)
      : gate(pass, each(networks, &ResidualWeights::out), each(networks, &ResidualWeights::outer), inner.weight.type()),
        inner_(inner),
        context_weight_(pass.take(networks[0].context.weight, inner.weight.type())) {
    if (!context_weight_) return;
    context_ = pass.take(context, inner.weight.type());
    added_ = pass.summed(pass.temporary({1, context.size(0), context_weight_.value.size(1)}, at::kFloat));
  }

  /// x: [1, rows, inputs].
  device::GatedNorm forward(const Pass& pass, const Tensor& x) {
    x_ = x.expand({inner_.weight.value.size(0), -1, -1});
    if (context_) added_.value = product(context_.value, context_weight_.value.mT(), at::kFloat);
    hidden_ = product(x_, inner_.weight.value.mT());
    device::activate(here(), activation());
    return gate.forward(pass, hidden_);
  }

  /// After the norm's backward kernel. Returns the gradient of the inner layer's result.
  Tensor backward(Gradients& of) const {
    Tensor of_hidden = at::empty_like(hidden_);
    gate.backward(of, hidden_, of_hidden);
    device::activate_backward(here(), activation(), {array(of_hidden), of.floats(inner_.bias), of.floats(added_)});
    of[inner_.weight] = weight_gradient(of_hidden, x_);
    if (context_) {
      const Tensor of_added = of[added_].view_as(added_.value).to(hidden_.scalar_type());
      of[context_weight_] = weight_gradient(of_added, context_.value);
      of[context_] = product(of_added, context_weight_.value, at::kFloat);
    }
    return of_hidden;
  }

  Gate gate;

 private:
  [[nodiscard]] device::Activation activation() const {
    const std::int64_t items = context_ ? context_.value.size(1) : 1;
    return {.items = items,
            .steps = hidden_.size(1) / items,
            .networks = static_cast<int>(hidden_.size(0)),
            .width = static_cast<int>(hidden_.size(2)),
            .values = array(hidden_),
            .bias = inner_.bias.floats(),
            .context = added_.floats()};
  }

  Layers inner_;
  Operand context_weight_, context_, added_;
  Tensor x_, hidden_;
};

/// Returns [networks, ...]. Only a lone network may have a context.
inline Tensor gated_residuals(const Tensor& x, const Tensor& context, std::span<const ResidualWeights> networks) {
  Pass pass(x);
  const Operand skip = pass.take(x, x.scalar_type());
  const Tensor input = pass.copies.stack(x, pass.type);
  const Layers inner = take_layers(pass, each(networks, &ResidualWeights::inner), pass.type);
  Residual residual(pass, inner, context, networks);
  pass.copies.run();

  device::GatedNorm norm = residual.forward(pass, matrices(input));
  norm.skip = array(skip.value);
  at::DimVector shape(input.sizes());
  shape[0] = std::ssize(networks);
  const Tensor out = pass.empty(shape, networks[0].out.norm.weight.scalar_type());
  device::gated_norm(here(), norm, array(out));

  return pass.finish(out, [=](Gradients& of) {
    const Tensor of_x = matrices(at::empty(shape, skip.value.options()));
    device::GatedNormGradients gradients = residual.gate.norm_gradients(of, of.outputs[0]);
    gradients.skip = array(of_x);
    device::gated_norm_backward(here(), norm, gradients);
    add_product(of_x, residual.backward(of), inner.weight.value);
    of[skip] = shape[0] > 1 ? of_x.sum(0) : of_x;
  })[0];
}

}  // namespace headroom::ops::tft
