// The three passes of a convolution over volumes.
#pragma once

#include <headroom/ops/tuned/resunet/volume.hpp>
#include <headroom/ops/tuned/scratch.hpp>

namespace headroom::ops::volume {

struct Geometry {
  int stride = 1;
  bool periodic = true;  // or else padded with zeros, by half the kernel
};

/// Whether the tuned path is on for `x`, which then travels as a volume. The kernels have no IEEE float32 products.
inline bool takes(const Tensor& x) {
  return fuses(x) && x.numel() > 0 && (product_type(x) != at::kFloat || allows_tf32(at::Float32Op::CONV));
}

/// The same for an odd, cubic kernel of this size. With a kernel of 1 or few `channels`, PyTorch's float32 is IEEE even
/// where cuDNN may use TF32, and tuned must be as exact.
inline bool convolves(const Tensor& x, std::int64_t kernel, std::int64_t channels) {
  const bool stock_is_ieee = product_type(x) == at::kFloat && (kernel == 1 || channels < 8);
  return takes(x) && kernel <= kernels::resunet::widest_kernel && !stock_is_ieee;
}

/// For a layer of the model, by its output channels. weight: [outputs, inputs, k, k, k].
inline bool convolves(const Tensor& x, const Tensor& weight) { return convolves(x, weight.size(-1), weight.size(0)); }

class Filter {
 public:
  /// weight: [outputs, inputs, k, k, k]. `type` is that of the volumes.
  Filter(const Tensor& weight, c10::ScalarType type, Geometry geometry = {})
      : weight_(weight.contiguous()), type_(type), geometry_(geometry) {
    if (type != at::kFloat) return;
    TORCH_CHECK(weight.scalar_type() == type, "a float32 convolution needs a float32 filter");
    peak_ = peak_of(weight_);
    note(
        "Tuned convolutions round float32 to TF32's 11 bits, and multiply that as scaled float16. MFU is against the "
        "float16 peak.");
  }

  [[nodiscard]] std::int64_t outputs() const { return weight_.size(0); }
  [[nodiscard]] std::int64_t inputs() const { return weight_.size(1); }

  /// The part that reads these input channels.
  [[nodiscard]] Filter over(std::int64_t first, std::int64_t count) const {
    Filter part = *this;
    part.weight_ = weight_.narrow(1, first, count);
    return part;
  }

  /// `moments` ([items, padded outputs, 2] in float64) gains the sums of the values and of their squares.
  [[nodiscard]] Tensor apply(const Joined& x, const Tensor& bias = {}, const Tensor& moments = {}) const {
    TORCH_CHECK(channels_of(x.first.data) == padded(inputs() - x.second_channels), "the filter takes ", inputs(),
                " channels");
    Grid grid = grid_of(x.first.data);
    for (int& side : grid) side = kernels::ceil_div(side, geometry_.stride);
    Tensor y = empty(x.first.data.size(0), grid, outputs(), x.first.options());
    const Tensor floats = bias.defined() ? bias.to(at::kFloat).contiguous() : bias;
    kernels::resunet::convolve(here(), problem(x.first.data),
                               {x.first.raw(), static_cast<int>(inputs() - x.second_channels), address(x.second.data)},
                               raw(weight_), {address(y), false, address<float>(floats), address<double>(moments)},
                               scratch_beside(weight_));
    return y;
  }

  /// `grid` is the input's. The gradient is added to `onto`, if that is defined.
  [[nodiscard]] Tensor input_gradient(const Operand& dy, const Grid& grid, const Tensor& onto = {}) const {
    Tensor dx = onto.defined() ? onto : empty(dy.data.size(0), grid, inputs(), dy.options());
    kernels::resunet::input_gradient(here(), problem(dx), dy.raw(), raw(weight_),
                                     {address(dx), onto.defined(), nullptr, nullptr}, scratch_beside(weight_));
    return dx;
  }

  [[nodiscard]] Tensor empty_gradient() const { return at::empty(weight_.sizes(), weight_.options()); }

  /// Fills `gradient`, which may be a range of a larger one's input channels.
  void write_gradient(const Operand& dy, const Operand& x, const Tensor& gradient) const {
    kernels::resunet::filter_gradient(here(), problem(x.data), dy.raw(), x.raw(), raw(gradient),
                                      scratch_beside(weight_));
  }

  [[nodiscard]] Tensor gradient(const Operand& dy, const Operand& x) const {
    Tensor whole = empty_gradient();
    write_gradient(dy, x, whole);
    return whole;
  }

 private:
  [[nodiscard]] kernels::resunet::Convolution problem(const Tensor& input) const {
    return {.items = input.size(0),
            .grid = grid_of(input),
            .inputs = static_cast<int>(inputs()),
            .outputs = static_cast<int>(outputs()),
            .kernel = static_cast<int>(weight_.size(2)),
            .stride = geometry_.stride,
            .periodic = geometry_.periodic,
            .type = kernel_type(type_)};
  }

  [[nodiscard]] kernels::resunet::Filter raw(const Tensor& weight) const {
    return {address(weight), kernel_type(weight), weight.stride(0), address<float>(peak_)};
  }

  Tensor weight_, peak_;
  c10::ScalarType type_;
  Geometry geometry_;
};

}  // namespace headroom::ops::volume
