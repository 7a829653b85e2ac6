// A variable's embedding is a number times one vector plus another, and so is any linear layer of it. With those
// layers folded, no embedding is ever made, and what is left of the variables' networks is one batched product.
#pragma once

#include <headroom/ops/tuned/tft/gated_residual.hpp>
#include <headroom/precision/scope.hpp>

namespace headroom::ops::tft {

inline bool fuses_selection(const SelectionWeights& weights) {
  return fuses_rows(weights.scale, std::ranges::max(weights.scale.sizes())) && weights.weigh.shortcut.weight.defined();
}

/// A layer that reads the embeddings, and the same as a function of the variables.
class FoldedLayer {
 public:
  /// A joint layer is a lone one that reads all the embeddings. It folds into an ordinary linear layer.
  FoldedLayer(Pass& pass, const std::vector<Affine>& layers, std::int64_t variables, bool joint)
      : original_(take_layers(pass, layers, layers[0].weight.scalar_type())), joint_(joint) {
    const std::int64_t rows = layers[0].weight.size(0);
    folded.weight = joint ? pass.temporary({1, rows, variables}, at::kFloat)
                          : pass.summed(pass.temporary({variables, rows}, at::kFloat));
    folded.bias = {at::empty_like(original_.bias.value), original_.bias.slot};  // the two have the same gradient
  }

  [[nodiscard]] device::Fold forward() const {
    return {static_cast<int>(original_.weight.value.size(1)),
            joint_,
            array(original_.weight.value),
            original_.bias.floats(),
            folded.weight.floats(),
            folded.bias.floats()};
  }

  [[nodiscard]] device::Fold backward(Gradients& of) const {
    of[original_.weight] = at::empty_like(original_.weight.value, at::kFloat);
    device::Fold fold = forward();
    fold.slope_gradient = of.floats(folded.weight);
    fold.offset_gradient = of.floats(folded.bias);
    fold.weight_gradient = of.floats(original_.weight);
    return fold;
  }

  Layers folded;

 private:
  Layers original_;
  bool joint_;
};

class Selection {
 public:
  Selection(Pass& pass, const Tensor& x, const Tensor& context, const SelectionWeights& weights)
      : variables_(static_cast<int>(x.size(-1))),
        width_(static_cast<int>(weights.scale.size(1))),
        type_(pass.type),
        x_(matrices(pass.copies.stack(x, at::kFloat))),
        scale_(pass.take_summed(weights.scale)),
        shift_(pass.take_summed(weights.shift)),
        inner_(pass, each(weights.each, &ResidualWeights::inner), variables_, false),
        weigh_inner_(pass, {weights.weigh.inner}, variables_, true),
        shortcut_(pass, {weights.weigh.shortcut}, variables_, true),
        weigh_(pass, weigh_inner_.folded, context, {&weights.weigh, 1}),
        gate_(pass, each(weights.each, &ResidualWeights::out), each(weights.each, &ResidualWeights::outer), type_) {}

  void forward(const Pass& pass, const Tensor& out) {
    device::fold(here(), folds(inner_.forward(), weigh_inner_.forward(), shortcut_.forward()));
    weigh(pass);
    hidden_ = pass.empty({variables_, x_.size(1), width_}, type_);
    device::activate(here(), activation());
    blend_ = gate_.forward(pass, hidden_);
    blend_.x = address<float>(x_);
    blend_.scale = scale_.floats();
    blend_.shift = shift_.floats();
    blend_.shares = address<float>(shares_);
    device::gated_norm(here(), blend_, array(out));
  }

  void backward(Gradients& of) const {
    const Tensor of_shares = at::empty_like(shares_);
    device::GatedNormGradients gradients = gate_.norm_gradients(of, of.outputs[0]);
    gradients.scale_sum = of.floats(scale_);
    gradients.shift_sum = of.floats(shift_);
    gradients.shares = address<float>(of_shares);
    device::gated_norm_backward(here(), blend_, gradients);
    each_backward(of);
    weigh_backward(of, of_shares);

    device::Folds all = folds(inner_.backward(of), weigh_inner_.backward(of), shortcut_.backward(of));
    all.scale_sum = of.floats(scale_);
    all.shift_sum = of.floats(shift_);
    device::fold_backward(here(), all);
  }

 private:
  [[nodiscard]] device::Folds folds(const auto&... layers) const {
    return {variables_, width_, scale_.floats(), shift_.floats(), {layers...}};
  }

  [[nodiscard]] device::Activation activation() const {
    return {.items = 1,
            .steps = x_.size(1),
            .networks = variables_,
            .width = width_,
            .values = array(hidden_),
            .bias = inner_.folded.bias.floats(),
            .x = address<float>(x_),
            .slope = inner_.folded.weight.floats()};
  }

  void each_backward(Gradients& of) const {
    gate_.backward(of, hidden_, hidden_);  // the ELU's slope comes from x
    device::activate_backward(
        here(), activation(),
        {array(hidden_), of.floats(inner_.folded.bias), nullptr, of.floats(inner_.folded.weight)});
  }

  /// In float32, since a norm over a few variables magnifies errors, and the products are small.
  void weigh(const Pass& pass) {
    const Tf32Scope ieee(AllowTf32::nowhere);
    skip_ = product(x_, shortcut_.folded.weight.value.mT());
    weigh_norm_ = weigh_.forward(pass, x_);
    weigh_norm_.skip = array(skip_);
    weigh_norm_.shift = shortcut_.folded.bias.floats();
    const Tensor logits = at::empty_like(x_);
    device::gated_norm(here(), weigh_norm_, array(logits));
    shares_ = logits.softmax(-1);
  }

  void weigh_backward(Gradients& of, const Tensor& of_shares) const {
    std::optional<Tf32Scope> tf32;
    if (type_ != at::kFloat) tf32.emplace(AllowTf32::everywhere);
    const Tensor of_logits = at::_softmax_backward_data(of_shares, shares_, -1, at::kFloat);
    const Tensor of_skip = at::empty_like(skip_);
    device::GatedNormGradients gradients = weigh_.gate.norm_gradients(of, of_logits);
    gradients.skip = array(of_skip);
    gradients.shift_sum = of.floats(shortcut_.folded.bias);
    device::gated_norm_backward(here(), weigh_norm_, gradients);
    of[shortcut_.folded.weight] = weight_gradient(of_skip, x_);
    weigh_.backward(of);
  }

  int variables_, width_;
  c10::ScalarType type_;
  Tensor x_;  // [1, rows, variables]
  Operand scale_, shift_;
  FoldedLayer inner_, weigh_inner_, shortcut_;
  Residual weigh_;
  Gate gate_;
  Tensor skip_, shares_, hidden_;
  device::GatedNorm weigh_norm_{}, blend_{};
};

inline Tensor select_variables(const Tensor& x, const Tensor& context, const SelectionWeights& weights) {
  Pass pass(x);
  Selection selection(pass, x, context, weights);
  pass.copies.run();
  at::DimVector shape(x.sizes());
  shape.back() = weights.scale.size(1);
  const Tensor out = pass.empty(shape, weights.scale.scalar_type());
  selection.forward(pass, out);
  return pass.finish(out, [selection](Gradients& of) { selection.backward(of); })[0];
}

}  // namespace headroom::ops::tft
