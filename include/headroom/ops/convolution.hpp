// A zero-padded convolution in two or three dimensions, and each of its gradients on its own.
#pragma once

#include <headroom/config/conv_problem.hpp>
#include <headroom/ops/dispatch.hpp>

#include <ATen/ATen.h>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/resunet/convolution.hpp>
#endif

namespace headroom::ops {

/// Whether the ResUNet kernels run this convolution: an odd, cubic kernel, padded by half, with a stride of 1 or 2.
inline bool tunes_convolution([[maybe_unused]] const at::Tensor& input, [[maybe_unused]] const at::Tensor& weight,
                              [[maybe_unused]] const ConvGeometry& geometry) {
#ifdef HEADROOM_KERNELS
  const std::int64_t kernel = weight.size(-1), stride = geometry.stride.front();
  const auto all = [](at::IntArrayRef values, std::int64_t value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  return input.dim() == 5 && kernel % 2 == 1 && all(weight.sizes().slice(2), kernel) &&
         all(geometry.padding, kernel / 2) && stride <= 2 && all(geometry.stride, stride) &&
         all(geometry.dilation, 1) && geometry.groups == 1 && !geometry.transposed &&
         volume::convolves(input, kernel, std::min(weight.size(0), weight.size(1)));
#else
  return false;
#endif
}

/// Differentiable. `bias` may be undefined.
inline at::Tensor convolution(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                              const ConvGeometry& geometry) {
#ifdef HEADROOM_KERNELS
  if (tunes_convolution(input, weight, geometry)) {
    return volume::convolution(input, {weight, bias}, {static_cast<int>(geometry.stride.front()), false});
  }
#endif
  ran_stock("convolution");
  // Not `at::convolution`, which autocast leaves in float32 on the CPU.
  const auto& [stride, padding, dilation, output_padding, groups, transposed] = geometry;
  const bool flat = input.dim() == 4;
  if (transposed) {
    return flat ? at::conv_transpose2d(input, weight, bias, stride, padding, output_padding, groups, dilation)
                : at::conv_transpose3d(input, weight, bias, stride, padding, output_padding, groups, dilation);
  }
  return flat ? at::conv2d(input, weight, bias, stride, padding, dilation, groups)
              : at::conv3d(input, weight, bias, stride, padding, dilation, groups);
}

/// The gradient that `pass` names. Of the tensor that it belongs to, only the shape and the layout are read.
inline at::Tensor convolution_gradient(ConvPass pass, const at::Tensor& output_grad, const at::Tensor& input,
                                       const at::Tensor& weight, const ConvGeometry& geometry) {
#ifdef HEADROOM_KERNELS
  if (pass != ConvPass::bias_grad && tunes_convolution(input, weight, geometry)) {
    const volume::ConvolutionGradients both(output_grad, input, weight,
                                            {static_cast<int>(geometry.stride.front()), false});
    return pass == ConvPass::input_grad ? both.of_input() : both.of_weight();
  }
#endif
  ran_stock("convolution");
  if (pass == ConvPass::bias_grad) {
    return output_grad.dim() == 4 ? output_grad.sum({0, 2, 3}) : output_grad.sum({0, 2, 3, 4});
  }
  const bool of_input = pass == ConvPass::input_grad;
  const auto gradients = at::convolution_backward(
      output_grad, input, weight, std::nullopt, geometry.stride, geometry.padding, geometry.dilation,
      geometry.transposed, geometry.output_padding, geometry.groups, {of_input, !of_input, false});
  return of_input ? std::get<0>(gradients) : std::get<1>(gradients);
}

}  // namespace headroom::ops
