#pragma once

#include <headroom/ops/instance_norm.hpp>
#include <headroom/ops/periodic_conv.hpp>
#include <headroom/ops/periodic_upsample.hpp>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/resunet/conv_norm_act.hpp>
#endif

namespace headroom::ops {

struct ConvAct {
  Affine conv{};
  at::Tensor slope{};
};

/// A periodic convolution, instance norm and PReLU. x: [batch, channels, x, y, z].
inline at::Tensor conv_norm_act(const at::Tensor& x, const ConvAct& layer, std::int64_t stride) {
#ifdef HEADROOM_KERNELS
  if (volume::convolves(x, layer.conv.weight)) {
    return volume::ConvNormAct::apply(x, layer.conv.weight, layer.conv.bias, layer.slope, stride,
                                      x.sizes().slice(2).vec());
  }
#endif
  return instance_norm(periodic_conv(x, layer.conv, stride), layer.slope);
}

/// The same after `periodic_upsample` to `grid`.
inline at::Tensor upsample_conv_norm_act(const at::Tensor& x, at::IntArrayRef grid, const ConvAct& layer) {
#ifdef HEADROOM_KERNELS
  if (volume::convolves(x, layer.conv.weight)) {
    return volume::ConvNormAct::apply(x, layer.conv.weight, layer.conv.bias, layer.slope, 1, grid.vec());
  }
#endif
  return conv_norm_act(periodic_upsample(x, grid), layer, 1);
}

}  // namespace headroom::ops
