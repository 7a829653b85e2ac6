#pragma once

#include <headroom/ops/tft_operands.hpp>
#include <headroom/ops/tuned/tft/pass.hpp>

namespace headroom::ops::tft {

/// One member of each of `wholes`.
template <class Wholes, class Member>
auto each(const Wholes& wholes, Member member) {
  std::vector<std::remove_cvref_t<decltype(wholes[0].*member)>> parts;
  parts.reserve(wholes.size());
  for (const auto& whole : wholes) parts.push_back(whole.*member);
  return parts;
}

/// A stack of linear layers or of norms.
struct Layers {
  Operand weight{}, bias{};
};

inline Layers take_layers(Pass& pass, const std::vector<Affine>& layers, c10::ScalarType weight_type) {
  const Operand weight = pass.take(each(layers, &Affine::weight), weight_type);
  const Operand bias = pass.take_summed(each(layers, &Affine::bias));
  return {weight, bias};
}

/// The end of a stack of networks: an outer layer if they have one, the gate's layer, and the gated norm.
/// Nothing lies between the two layers, so with enough rows it pays to multiply their weights first.
class Gate {
 public:
  Gate(Pass& pass, const std::vector<GateWeights>& weights, const std::vector<Affine>& outer, c10::ScalarType type)
      : outer_(take_layers(pass, outer, type)),
        gate_(take_layers(pass, each(weights, &GateWeights::gate), type)),
        norm_(take_layers(pass, each(weights, &GateWeights::norm), at::kFloat)) {
    pass.summed(norm_.weight);
  }

  /// x: [networks, rows, inputs]. Returns the norm's arguments, all but its skip.
  device::GatedNorm forward(const Pass& pass, const Tensor& x) {
    const Tensor& weight = gate_.weight.value;
    bias_ = gate_.bias.value;
    if (outer_.weight) {
      bias_ = at::empty_like(bias_);
      device::fold(here(), outer_bias());
      if (x.size(1) > weight.size(1)) {
        folded_ = product(weight, outer_.weight.value);
      } else {
        branch_ = product(x, outer_.weight.value.mT());
      }
    }
    gates_ = product(branch_.defined() ? branch_ : x, (folded_.defined() ? folded_ : weight).mT());
    moments_ = pass.empty({x.size(0), x.size(1), 2}, at::kFloat);
    return {.rows = x.size(1),
            .networks = static_cast<int>(x.size(0)),
            .width = static_cast<int>(weight.size(1) / 2),
            .gates = array(gates_),
            .gate_bias = address<float>(bias_),
            .gain = norm_.weight.floats(),
            .bias = norm_.bias.floats(),
            .moments = address<float>(moments_)};
  }

  /// What the norm's backward kernel takes, all but its skip's gradient.
  [[nodiscard]] device::GatedNormGradients norm_gradients(Gradients& of, const Tensor& of_out) const {
    return {array(of_out), of.floats(gate_.bias), of.floats(norm_.weight), of.floats(norm_.bias)};
  }

  /// After that kernel. `of_x` may be x itself.
  void backward(Gradients& of, const Tensor& x, const Tensor& of_x) const {
    const Tensor &of_gates = gates_, &weight = gate_.weight.value, &outer = outer_.weight.value;
    if (!outer_.weight) {
      of[gate_.weight] = weight_gradient(of_gates, x);
      return set_product(of_x, of_gates, weight);
    }
    of[gate_.weight] = at::empty_like(weight, at::kFloat);
    device::Folds folds = outer_bias();
    folds.shift_sum = of.floats(outer_.bias);
    folds.layers[0].offset_gradient = of.floats(gate_.bias);
    folds.layers[0].weight_gradient = of.floats(gate_.weight);
    device::fold_backward(here(), folds);
    if (branch_.defined()) {
      add_product(of[gate_.weight], of_gates.mT(), branch_);
      const Tensor of_branch = product(of_gates, weight);
      of[outer_.weight] = weight_gradient(of_branch, x);
      return set_product(of_x, of_branch, outer);
    }
    const Tensor of_folded = long_product(of_gates, x);
    add_product(of[gate_.weight], of_folded, outer.mT());
    of[outer_.weight] = product(weight.mT(), of_folded, at::kFloat);
    set_product(of_x, of_gates, folded_);
  }

 private:
  /// The outer layer's bias goes through the gate's layer, into its bias.
  [[nodiscard]] device::Folds outer_bias() const {
    const Tensor& weight = gate_.weight.value;
    const device::Fold layer{
        static_cast<int>(weight.size(1)), false, array(weight), gate_.bias.floats(), nullptr, address<float>(bias_)};
    return {static_cast<int>(weight.size(0)), static_cast<int>(weight.size(2)), nullptr, outer_.bias.floats(), {layer}};
  }

  Layers outer_, gate_, norm_;
  Tensor bias_, folded_, branch_, gates_, moments_;
};

inline Tensor gate_add_norm(const Tensor& x, const Tensor& skip, const GateWeights& weights) {
  Pass pass(x);
  const Operand input = pass.take(x), added = pass.take(skip, skip.scalar_type());
  Gate gate(pass, {weights}, {Affine{}}, pass.type);
  pass.copies.run();

  device::GatedNorm norm = gate.forward(pass, matrices(input.value));
  norm.skip = array(added.value);
  const Tensor out = pass.empty(skip.sizes(), weights.norm.weight.scalar_type());
  device::gated_norm(here(), norm, array(out));

  return pass.finish(out, [=, type = x.scalar_type()](Gradients& of) {
    device::GatedNormGradients gradients = gate.norm_gradients(of, of.outputs[0]);
    gradients.skip = array(of[added] = at::empty_like(added.value));
    device::gated_norm_backward(here(), norm, gradients);
    of[input] = at::empty_like(input.value, type);
    gate.backward(of, matrices(input.value), matrices(of[input]));
  })[0];
}

}  // namespace headroom::ops::tft
