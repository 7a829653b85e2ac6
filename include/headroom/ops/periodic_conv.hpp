#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/dispatch.hpp>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/resunet/convolution.hpp>
#endif

namespace headroom::ops {

/// Whether the convolutions of `x` with this kernel and output channels are ours, whose factors are 16-bit even for
/// float32.
inline bool convolves_in_half([[maybe_unused]] const at::Tensor& x, [[maybe_unused]] std::int64_t kernel,
                              [[maybe_unused]] std::int64_t channels) {
#ifdef HEADROOM_KERNELS
  return volume::convolves(x, kernel, channels);
#else
  return false;
#endif
}

/// A convolution with an odd, cubic kernel that wraps around the grid. x: [batch, channels, x, y, z].
inline at::Tensor periodic_conv(const at::Tensor& x, const Affine& filter, std::int64_t stride) {
#ifdef HEADROOM_KERNELS
  if (stride <= 2 && volume::convolves(x, filter.weight)) {
    return volume::convolution(x, filter, {static_cast<int>(stride)});
  }
#endif
  ran_stock("periodic_conv");
  const std::vector<std::int64_t> halo(6, filter.weight.size(-1) / 2);
  return at::conv3d(at::pad(x, halo, "circular"), filter.weight, filter.bias, stride);
}

/// With a kernel of 1, which needs no padding.
inline at::Tensor pointwise_conv(const at::Tensor& x, const Affine& filter) {
#ifdef HEADROOM_KERNELS
  if (volume::convolves(x, filter.weight)) return volume::convolution(x, filter, {});
  if (volume::takes(x) && filter.weight.size(0) == 1) {  // float32, which stays IEEE and channels-last
    const at::Tensor sums = (x.permute({0, 2, 3, 4, 1}) * filter.weight.flatten()).sum(4).unsqueeze(1);
    return filter.bias.defined() ? sums + filter.bias : sums;
  }
#endif
  ran_stock("pointwise_conv");
  return at::conv3d(x, filter.weight, filter.bias);
}

}  // namespace headroom::ops
