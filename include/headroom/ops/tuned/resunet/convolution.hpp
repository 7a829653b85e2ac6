// A three-dimensional convolution with an odd, cubic kernel, and nothing after it.
#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/tuned/resunet/filter.hpp>

namespace headroom::ops::volume {

/// A convolution's two gradients, from one packing of its output's.
class ConvolutionGradients {
 public:
  ConvolutionGradients(const Tensor& dy, Tensor x, const Tensor& weight, Geometry geometry)
      : type_(dy.scalar_type()), x_(std::move(x)), dy_(packed(dy, type_)), filter_(weight, type_, geometry) {}

  [[nodiscard]] Tensor of_input() const {
    return unpacked(filter_.input_gradient(dy_, to_grid(x_.sizes().slice(2))), x_.size(1));
  }
  [[nodiscard]] Tensor of_weight() const { return filter_.gradient(dy_, Operand(packed(x_, type_))); }

 private:
  c10::ScalarType type_;
  Tensor x_;
  Operand dy_;
  Filter filter_;
};

struct Convolution : torch::autograd::Function<Convolution> {
  /// inputs: x, the weight and, if there is one, the bias.
  static Tensor forward(AutogradContext* context, at::TensorList inputs, Geometry geometry) {
    const Tensor &x = inputs[0], &weight = inputs[1];
    const c10::DeviceGuard card(x.device());
    context->save_for_backward(inputs.vec());
    context->saved_data["stride"] = geometry.stride;
    context->saved_data["periodic"] = geometry.periodic;
    const c10::ScalarType type = product_type(x);
    const Tensor bias = inputs.size() > 2 ? inputs[2] : Tensor();
    return unpacked(Filter(weight, type, geometry).apply(Joined::of(x, type), bias), weight.size(0));
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    expect_first_derivative();
    const variable_list inputs = context->get_saved_variables();
    const Tensor& dy = output_gradients[0];
    const Geometry geometry{static_cast<int>(context->saved_data["stride"].toInt()),
                            context->saved_data["periodic"].toBool()};
    variable_list gradients(inputs.size() + 1);  // the last is for `geometry`
    if (inputs.size() > 2) gradients[2] = dy.sum({0, 2, 3, 4}, false, at::kFloat);
    const ConvolutionGradients both(dy, inputs[0], inputs[1], geometry);
    if (context->needs_input_grad(1)) gradients[1] = both.of_weight();
    if (context->needs_input_grad(0)) gradients[0] = both.of_input();
    return gradients;
  }
};

inline Tensor convolution(const Tensor& x, const Affine& filter, Geometry geometry) {
  variable_list inputs{x, filter.weight};
  if (filter.bias.defined()) inputs.push_back(filter.bias);
  return Convolution::apply(at::TensorList(inputs), geometry);
}

}  // namespace headroom::ops::volume
