#pragma once

#include <headroom/ops/dispatch.hpp>
#include <headroom/ops/fp8_linear.hpp>

#include <ATen/autocast_mode.h>

namespace headroom::ops {

/// Python's `nn.MultiheadAttention` with its projections, unmasked. x: [batch, tokens, width].
inline at::Tensor self_attention(const at::Tensor& x, const Dense& in, const Dense& out, std::int64_t heads,
                                 bool training) {
  ran_stock("self_attention");
  const std::int64_t items = x.size(0), tokens = x.size(1), width = x.size(2), head_dim = width / heads;

  // The conditions of Python's fast path, which asks for CUDA's autocast state whatever the device.
  if (!training && !in.fp8 && !at::GradMode::is_enabled() && heads % 2 == 0 && x.dtype() == in.weight.dtype() &&
      !at::autocast::is_autocast_enabled(at::kCUDA)) {
    return std::get<0>(at::_native_multi_head_attention(x, x, x, width, heads, in.weight, in.bias, out.weight, out.bias,
                                                        /*mask=*/{}, /*need_weights=*/false));
  }

  at::Tensor packed = linear(x.transpose(1, 0), in);
  packed = packed.unflatten(-1, {3, width}).unsqueeze(0).transpose(0, -2).squeeze(-2).contiguous();
  std::array qkv{packed[0], packed[1], packed[2]};  // each [tokens, batch, width]
  for (at::Tensor& part : qkv) part = part.view({tokens, items * heads, head_dim}).transpose(0, 1);
  for (at::Tensor& part : qkv) part = part.view({items, heads, tokens, head_dim});
  at::Tensor y = at::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2]);
  y = y.permute({2, 0, 1, 3}).contiguous().view({tokens * items, width});
  return linear(y, out).view({tokens, items, width}).transpose(1, 0);
}

}  // namespace headroom::ops
