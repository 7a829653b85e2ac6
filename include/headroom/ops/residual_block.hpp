#pragma once

#include <headroom/ops/add_prelu.hpp>
#include <headroom/ops/conv_norm_act.hpp>
#include <headroom/ops/recompute.hpp>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/resunet/residual_block.hpp>
#endif

namespace headroom::ops {

struct ResidualLayers {
  ConvAct first{}, second{};  // the second's PReLU follows the addition
  Affine shortcut{};          // undefined where the input is added as it is
};

/// A concatenation along the channels, for `residual_block`. The tuned form reads it from its parts.
inline std::vector<at::Tensor> join(const at::Tensor& first, const at::Tensor& second) {
#ifdef HEADROOM_KERNELS
  if (volume::takes(first)) return {first, second};
#endif
  return {at::cat({first, second}, 1)};
}

/// prelu(norm(conv(conv_norm_act(x))) + shortcut(x)), where `parts` is x, or what `join` made of it.
/// With `recomputes`, the backward pass runs both convolutions again.
inline at::Tensor residual_block(at::TensorList parts, const ResidualLayers& layers, bool recomputes) {
  const auto& [first, second, shortcut] = layers;
  std::vector<at::Tensor> parameters{first.conv.weight, first.conv.bias, first.slope, second.conv.weight,
                                     second.conv.bias};
  const bool projects = shortcut.weight.defined();
#ifdef HEADROOM_KERNELS
  if (volume::convolves(parts[0], first.conv.weight)) {
    parameters.push_back(second.slope);
    if (projects) parameters.insert(parameters.end(), {shortcut.weight, shortcut.bias});
    parameters.insert(parameters.end(), parts.begin(), parts.end());
    return volume::ResidualBlock::apply(at::TensorList(parameters), projects,
                                        at::GradMode::is_enabled() && !recomputes);
  }
#endif
  const at::Tensor x = parts.size() == 1 ? parts[0] : at::cat(parts, 1);
  const auto branch = [layers](const at::Tensor& input) {
    at::Tensor y = periodic_conv(conv_norm_act(input, layers.first, 1), layers.second.conv, 1);
    return instance_norm(std::move(y));
  };
  const at::Tensor y = recomputes ? recompute(branch, x, std::move(parameters)) : branch(x);
  return add_prelu(y, projects ? pointwise_conv(x, shortcut) : x, second.slope);
}

}  // namespace headroom::ops
