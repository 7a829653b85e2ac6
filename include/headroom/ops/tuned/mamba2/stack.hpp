// Mamba-2's layers on our kernels.
#pragma once

#include <headroom/ops/tuned/mamba2/add_norm.hpp>
#include <headroom/ops/tuned/mamba2/mixer.hpp>

namespace headroom::ops::fused_mamba {

inline bool covers(const Tensor& input, const MambaWeights& layer) {
  const auto weights = layer.norm.scalar_type();
  return fuses(input) && (weights == at::kFloat || weights == product_type(input)) &&
         layer.head_dim() % device::size_multiple == 0 && layer.state() % device::size_multiple == 0 &&
         layer.pre_norm.numel() <= device::max_d_model;
}

inline Tensor stack(Tensor input, const std::vector<MambaWeights>& layers, const Tensor& norm) {
  const c10::DeviceGuard card(input.device());
  const std::vector<std::int64_t> sizes = input.sizes().vec();
  std::optional<Tensor> residual;
  Tensor update = input.to(product_type(input)).flatten(0, 1).contiguous();
  input.reset();
  for (const MambaWeights& layer : layers) {
    const variable_list stream = AddNorm::apply(residual, update, layer.pre_norm);
    residual = stream[0];
    update.reset();
    update = Mix::of(stream[1], sizes[1], layer);
  }
  return AddNorm::apply(residual, update, norm)[1].view(sizes);
}

}  // namespace headroom::ops::fused_mamba
