#pragma once

#include <headroom/ops/tuned/vit/pass.hpp>
#include <headroom/precision/scope.hpp>

namespace headroom::ops::fused_vit {

inline bool covers(const VitWeights& weights) {
  const Tensor& x = weights.positions;
  if (!fuses(x) || weights.blocks.empty()) return false;
  const bool typed =
      x.scalar_type() == at::kFloat || (x.scalar_type() == at::kBFloat16 && product_type(x) == x.dtype());
  return typed && x.size(2) % 8 == 0 && x.size(2) <= device::widest_norm &&
         weights.blocks.front().widen.bias.numel() % 8 == 0;
}

/// [items * tokens, width]. As the patches do not overlap, the convolution is one product. The class token takes part
/// as a patch of zeros, and each patch is padded to whole vectors.
inline Tensor embed(const Tensor& images, const VitWeights& weights) {
  const Tensor& kernel = weights.embed.weight;
  const std::int64_t items = images.size(0), patch = kernel.size(-1), side = images.size(-1) / patch;
  const std::int64_t depth = kernel[0].numel(), padding = -depth & 7;
  Tensor patches = at::zeros({items, 1 + side * side, depth + padding}, images.options().dtype(product_type(kernel)));
  patches.slice(1, 1)
      .slice(2, 0, depth)
      .view({items, side, side, -1, patch, patch})
      .copy_(images.reshape({items, -1, side, patch, side, patch}).permute({0, 2, 4, 1, 3, 5}));
  const Tensor biases = at::cat({weights.class_token, weights.embed.bias.expand({1, side * side, -1})}, 1);
  const Tensor x = at::linear(patches, at::constant_pad_nd(kernel.flatten(1), {0, padding}));
  return (x + (biases + weights.positions)).flatten(0, 1);
}

/// A node for each stage, so that gradients arrive as they are made, and ranks can send them meanwhile.
struct Stage : torch::autograd::Function<Stage> {
  /// inputs: the tokens, then the stage's parameters.
  static Tensor forward(AutogradContext* context, at::TensorList inputs, const c10::intrusive_ptr<Pass>& pass,
                        std::size_t stage) {
    save_object(context, pass);
    context->saved_data["stage"] = static_cast<std::int64_t>(stage);
    return pass->forward(stage, inputs[0].detach());  // the pass keeps it, and must not own its own nodes
  }

  static variable_list backward(AutogradContext* context, const variable_list& of_y) {
    expect_first_derivative();
    auto gradients = saved_object<Pass>(context)->backward(context->saved_data["stage"].toInt(), of_y[0]);
    gradients.resize(gradients.size() + 2);  // for `pass` and `stage`
    return gradients;
  }
};

inline Tensor encode(const Tensor& images, const VitWeights& weights) {
  const c10::DeviceGuard card(images.device());
  const bool trains = at::GradMode::is_enabled();
  const auto pass = c10::make_intrusive<Pass>(weights, product_type(weights.positions), trains);
  Tensor x = embed(images, weights);
  const AutocastScope off(at::kCUDA, false, at::kFloat);
  for (std::size_t stage = 0; stage < pass->stages(); ++stage) {
    if (trains) {
      std::vector<Tensor> inputs = pass->parameters(stage);
      inputs.insert(inputs.begin(), x);
      x = Stage::apply(at::TensorList(inputs), pass, stage);
    } else {
      x = pass->forward(stage, std::move(x));
    }
  }
  return x;
}

}  // namespace headroom::ops::fused_vit
