#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/dispatch.hpp>

namespace headroom::ops {

/// A convolution of each channel with its own past, then SiLU.
/// x: [batch, length, channels]; weight: [channels, 1, taps].
inline at::Tensor causal_conv(const at::Tensor& x, const Affine& filter) {
  ran_stock("causal_conv");
  const std::int64_t padding = filter.weight.size(-1) - 1;
  at::Tensor y = at::conv1d(x.mT(), filter.weight, filter.bias, /*stride=*/1, padding, /*dilation=*/1, x.size(2));
  y = at::silu(y.narrow(-1, 0, x.size(1)).mT());
  return y.contiguous();
}

}  // namespace headroom::ops
