// Mamba-2's residual layers and the norm after them. They are one op, as tuned fuses each addition with the next norm.
#pragma once

#include <headroom/ops/causal_conv.hpp>
#include <headroom/ops/gated_rms_norm.hpp>
#include <headroom/ops/mamba_weights.hpp>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/mamba2/stack.hpp>
#endif

namespace headroom::ops {

namespace detail {
inline at::Tensor mamba_layer(const at::Tensor& u, const MambaWeights& weights) {
  const std::int64_t inner = weights.inner(), state = weights.state();
  const auto projected = at::linear(ops::rms_norm(u, weights.pre_norm), weights.in)
                             .split_with_sizes({inner, weights.mixed(), weights.heads()}, -1);
  const at::Tensor &gate = projected[0], &dt = projected[2];
  const auto xbc = causal_conv(projected[1], weights.conv).split_with_sizes({inner, state, state}, -1);
  const at::Tensor y = chunked_scan(xbc[0].unflatten(-1, {-1, weights.head_dim()}), dt, xbc[1], xbc[2], weights.scan);
  const at::Tensor update = at::linear(gated_rms_norm(y, gate, weights.norm), weights.out);
  return u + update;
}
}  // namespace detail

/// Whether layers with such weights run fused on the device of `input`.
inline bool fuses_mamba([[maybe_unused]] const at::Tensor& input, [[maybe_unused]] const MambaWeights& layer) {
#ifdef HEADROOM_KERNELS
  return fused_mamba::covers(input, layer);
#else
  return false;
#endif
}

/// input: [batch, length, d_model]. The residual stream has the weights' type, so float32 under autocast.
inline at::Tensor mamba_stack(at::Tensor input, const std::vector<MambaWeights>& layers, const at::Tensor& norm) {
#ifdef HEADROOM_KERNELS
  if (fuses_mamba(input, layers.front())) return fused_mamba::stack(std::move(input), layers, norm);
#endif
  input = input.to(norm.scalar_type());
  at::Tensor u = input;
  for (const MambaWeights& layer : layers) u = detail::mamba_layer(u, layer);
  input.reset();
  return ops::rms_norm(u, norm);
}

}  // namespace headroom::ops
