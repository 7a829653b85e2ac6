// A three-dimensional convolution with an odd, cubic kernel, and nothing after it.
#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/tuned/volume_filter.hpp>

namespace headroom::ops::volume {

inline Tensor input_gradient(const Tensor& dy, const Tensor& x, const Tensor& weight, Geometry geometry) {
  const Operand gradient(packed(dy, dy.scalar_type()));
  const Filter filter(weight, dy.scalar_type(), geometry);
  return unpacked(filter.input_gradient(gradient, to_grid(x.sizes().slice(2))), x.size(1));
}

inline Tensor weight_gradient(const Tensor& dy, const Tensor& x, const Tensor& weight, Geometry geometry) {
  const c10::ScalarType type = dy.scalar_type();
  return Filter(weight, type, geometry).gradient(Operand(packed(dy, type)), Operand(packed(x, type)));
}

struct Convolution : torch::autograd::Function<Convolution> {
  /// inputs: x, the weight and, if there is one, the bias.
  static Tensor forward(AutogradContext* context, at::TensorList inputs, Geometry geometry) {
    const Tensor &x = inputs[0], &weight = inputs[1];
    context->save_for_backward(inputs.vec());
    context->saved_data["stride"] = geometry.stride;
    context->saved_data["periodic"] = geometry.periodic;
    const c10::ScalarType type = product_type(x);
    const Tensor bias = inputs.size() > 2 ? inputs[2] : Tensor();
    return unpacked(Filter(weight, type, geometry).apply(Joined::of(x, type), bias), weight.size(0));
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    const variable_list inputs = context->get_saved_variables();
    const Tensor& dy = output_gradients[0];
    const Geometry geometry{static_cast<int>(context->saved_data["stride"].toInt()),
                            context->saved_data["periodic"].toBool()};
    variable_list gradients(inputs.size() + 1);  // the last is for `geometry`
    if (context->needs_input_grad(1)) gradients[1] = weight_gradient(dy, inputs[0], inputs[1], geometry);
    if (context->needs_input_grad(0)) gradients[0] = input_gradient(dy, inputs[0], inputs[1], geometry);
    if (inputs.size() > 2) gradients[2] = dy.sum({0, 2, 3, 4}, false, at::kFloat);
    return gradients;
  }
};

inline Tensor convolution(const Tensor& x, const Affine& filter, Geometry geometry) {
  variable_list inputs{x, filter.weight};
  if (filter.bias.defined()) inputs.push_back(filter.bias);
  return Convolution::apply(at::TensorList(inputs), geometry);
}

}  // namespace headroom::ops::volume
