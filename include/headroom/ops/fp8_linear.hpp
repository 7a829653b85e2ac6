// A linear layer whose three products take scaled FP8 factors, in plain ops.
#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/autograd.hpp>
#include <headroom/ops/fp8_scales.hpp>

namespace headroom::ops {

/// A linear layer in one pass: in FP8 where it has scales.
struct Dense : Affine {
  std::optional<Fp8Scales> fp8{};
};

namespace detail {
inline at::Tensor to_fp8(const at::Tensor& x, const Fp8Scale& to) {
  const auto measure = [&] { to.maximum.clamp_min_(x.abs().amax().to(at::kFloat)); };
  to.prepare(measure);
  measure();
  const double limit = fp8_limit(to.role);
  return x.to(at::kFloat, false, true).div_(to.scale).clamp_(-limit, limit).to(fp8_type(to.role));
}

/// A dense transpose, with its depth padded as FP8 products need it.
inline at::Tensor fp8_transposed(const at::Tensor& x) {
  const at::Tensor bytes = x.view(at::kByte).t();
  return at::constant_pad_nd(bytes, {0, -x.size(0) & 15}).contiguous().view(x.scalar_type());
}

struct Fp8Linear : torch::autograd::Function<Fp8Linear> {
  struct Held : torch::CustomClassHolder {
    explicit Held(Fp8Scales given) : scales(std::move(given)) {}
    Fp8Scales scales;
  };

  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& bias, const Fp8Scales& scales) {
    const at::Tensor x8 = to_fp8(x, scales.input), weight8 = to_fp8(weight, scales.weight);
    context->save_for_backward({x8, weight8});
    save_object(context, c10::make_intrusive<Held>(scales));
    return at::_scaled_mm(x8, weight8.t(), scales.input.scale, scales.weight.scale, bias, {}, x.scalar_type(),
                          /*use_fast_accum=*/true);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto held = saved_object<Held>(context);
    const Fp8Scales& scales = held->scales;
    const auto saved = context->get_saved_variables();
    const at::Tensor &of_y = gradients[0], of_y8 = to_fp8(of_y.contiguous(), scales.gradient);
    const auto product = [&](const at::Tensor& left, const at::Tensor& right, const Fp8Scale& scale, bool fast) {
      return at::_scaled_mm(left, fp8_transposed(right).t(), scales.gradient.scale, scale.scale, {}, {},
                            of_y.scalar_type(), fast);
    };
    // A weight's gradient sums over all tokens, which is too many for the tensor cores' own short accumulator.
    return {product(of_y8, saved[1], scales.weight, true),
            product(fp8_transposed(of_y8), saved[0], scales.input, false),
            of_y.sum(0),
            {}};
  }
};
}  // namespace detail

/// In FP8, both sizes of the weight must be multiples of 16.
inline at::Tensor linear(const at::Tensor& x, const Dense& layer) {
  if (!layer.fp8) return linear(x, static_cast<const Affine&>(layer));
  const at::Tensor rows = x.flatten(0, -2).contiguous();
  return detail::Fp8Linear::apply(rows, layer.weight, layer.bias, *layer.fp8)
      .unflatten(0, x.sizes().slice(0, x.dim() - 1));
}

}  // namespace headroom::ops
