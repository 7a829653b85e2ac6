// A periodic convolution, instance norm and PReLU, after an optional upsampling that the backward pass remakes.
#pragma once

#include <headroom/ops/tuned/resunet/norm_act.hpp>

namespace headroom::ops::volume {

class ConvNormAct : public torch::autograd::Function<ConvNormAct> {
 public:
  /// The convolution reads `x` on `grid`, which is its own or about double that.
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const Tensor& slope, std::int64_t stride, const std::vector<std::int64_t>& grid) {
    const c10::DeviceGuard card(x.device());
    const c10::ScalarType type = product_type(x);
    const Convolved convolved =
        Convolved::of(Filter(weight, type, {static_cast<int>(stride)}), {read(x, type, to_grid(grid))});
    context->save_for_backward({x, weight, bias, slope, convolved.values, convolved.moments});
    context->saved_data["stride"] = stride;
    context->saved_data["grid"] = grid;
    return unpacked(NormAct(convolved, slope).into(at::empty_like(convolved.values)), weight.size(0));
  }

  static variable_list backward(AutogradContext* context, variable_list& output_gradients) {
    expect_first_derivative();
    const variable_list saved = context->get_saved_variables();
    const Tensor &x = saved[0], &weight = saved[1], &bias = saved[2], &slope = saved[3];
    const Convolved convolved{saved[4], saved[5]};
    const c10::ScalarType type = convolved.values.scalar_type();
    const Grid grid = to_grid(context->saved_data["grid"].toIntVector());
    const Filter filter(weight, type, {static_cast<int>(context->saved_data["stride"].toInt())});

    Tensor d_convolved = at::empty_like(convolved.values);
    const auto sums =
        NormAct(convolved, slope).backward(packed(std::exchange(output_gradients[0], {}), type), d_convolved);
    const Operand gradient(std::exchange(d_convolved, {}));
    const Tensor d_weight = filter.gradient(gradient, read(x, type, grid));
    Tensor dx;
    if (context->needs_input_grad(0)) {
      dx = unpacked(resampled(filter.input_gradient(gradient, grid), to_grid(x.sizes().slice(2)), false), x.size(1));
    }
    return {dx, d_weight, at::zeros_like(bias), sums.slope_gradient(), {}, {}};
  }

 private:
  static Operand read(const Tensor& x, c10::ScalarType type, const Grid& grid) {
    return Operand(resampled(packed(x, type), grid, true));
  }

  /// Upsampling, or its gradient.
  static Tensor resampled(const Tensor& from, const Grid& grid, bool up) {
    if (grid == grid_of(from)) return from;
    Tensor to = empty(from.size(0), grid, channels_of(from), from.options());
    const kernels::resunet::Upsampling problem{from.size(0), grid_of(up ? from : to), grid_of(up ? to : from),
                                               channels_of(from), kernel_type(from)};
    (up ? kernels::resunet::upsample : kernels::resunet::upsample_backward)(here(), problem, address(from),
                                                                            address(to));
    return to;
  }
};

}  // namespace headroom::ops::volume
