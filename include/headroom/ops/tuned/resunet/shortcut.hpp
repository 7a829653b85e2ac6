// A residual block's pointwise convolution. PyTorch runs one in float32 as a matrix product, which is IEEE unless TF32
// is allowed everywhere. No norm follows it, so rounded weights would show in the loss: float32 does the same here.
#pragma once

#include <headroom/ops/tuned/resunet/filter.hpp>

namespace headroom::ops::volume {

class Shortcut {
 public:
  /// weight: [outputs, inputs, 1, 1, 1]. `type` is that of the volumes.
  Shortcut(Tensor weight, c10::ScalarType type) : weight_(std::move(weight)), type_(type) {}

  [[nodiscard]] std::int64_t outputs() const { return weight_.size(0); }
  [[nodiscard]] Tensor empty_gradient() const { return at::empty(weight_.sizes(), weight_.options()); }

  /// The part that reads these input channels.
  [[nodiscard]] Shortcut over(std::int64_t first, std::int64_t count) const {
    return {weight_.narrow(1, first, count), type_};
  }

  /// parts: [items, channels, x, y, z]
  [[nodiscard]] Tensor apply(at::TensorList parts, const Tensor& bias) const {
    if (type_ != at::kFloat) return Filter(weight_, type_).apply(Joined::of(parts, type_), bias);
    Tensor y = empty(parts[0].size(0), to_grid(parts[0].sizes().slice(2)), outputs(), weight_.options());
    Tensor sums = rows(y);
    sums.copy_(at::constant_pad_nd(bias, {0, y.size(4) - outputs()}));
    for (std::int64_t i = 0, start = 0; i < std::ssize(parts); start += parts[i++].size(1)) {
      sums.addmm_(rows(packed(parts[i], type_)), over(start, parts[i].size(1)).matrix().t());
    }
    return y;
  }

  [[nodiscard]] Tensor input_gradient(const Tensor& dy) const {
    if (type_ != at::kFloat) return Filter(weight_, type_).input_gradient(Operand(dy), grid_of(dy));
    return at::matmul(dy, matrix());
  }

  /// Fills `gradient`, which may be a range of a larger one's input channels.
  void write_gradient(const Tensor& dy, const Tensor& x, const Tensor& gradient) const {
    if (type_ != at::kFloat) return Filter(weight_, type_).write_gradient(Operand(dy), Operand(x), gradient);
    const Tensor whole = at::mm(rows(dy).t(), rows(x));
    gradient.copy_(whole.narrow(0, 0, outputs()).narrow(1, 0, weight_.size(1)).reshape(weight_.sizes()));
  }

 private:
  static Tensor rows(const Tensor& volume) { return volume.view({-1, volume.size(4)}); }

  /// Padded as the volumes are.
  [[nodiscard]] Tensor matrix() const {
    const std::int64_t inputs = weight_.size(1);
    return at::constant_pad_nd(weight_.flatten(1), {0, padded(inputs) - inputs, 0, padded(outputs()) - outputs()});
  }

  Tensor weight_;
  c10::ScalarType type_;
};

}  // namespace headroom::ops::volume
