// Attention on packed queries, keys and values, with a backward pass to call by hand.
#pragma once

#include <headroom/kernels/vit/launchers.hpp>
#include <headroom/ops/tuned/support.hpp>

#include <torch/csrc/autograd/autograd.h>

namespace headroom::ops::fused_vit {

namespace device = kernels::vit;

/// Our kernels where a head fits on chip. Otherwise LibTorch's choice of kernel, on views of the same tensors.
class Attention {
 public:
  /// qkv: [items * tokens, 3 * width].
  Attention(Tensor qkv, std::int64_t tokens, std::int64_t heads, bool trains)
      : qkv_(std::move(qkv)), shape_{qkv_.size(0) / tokens, tokens, heads, qkv_.size(1) / 3 / heads} {
    const std::int64_t items = shape_[0], head_dim = shape_[3];
    if (device::holds_head(here(), kernel_type(qkv_), tokens, head_dim)) {
      y_ = at::empty({qkv_.size(0), heads * head_dim}, qkv_.options());
      log_sums_ = at::empty({items, heads, tokens}, qkv_.options().dtype(at::kFloat));
      device::attend(here(), kernel_type(qkv_), arguments());
      return;
    }
    for (const Tensor& part : qkv_.view({items, tokens, 3, heads, head_dim}).unbind(2)) {
      leaves_.push_back(part.transpose(1, 2).detach().requires_grad_(trains));
    }
    const at::AutoGradMode record(trains);
    root_ = at::scaled_dot_product_attention(leaves_[0], leaves_[1], leaves_[2]);
    y_ = root_.detach().transpose(1, 2).contiguous().view({qkv_.size(0), -1});
  }

  /// [items * tokens, width].
  [[nodiscard]] const Tensor& y() const { return y_; }
  /// Whether `backward` can add the sums of its result's columns to `sums`.
  [[nodiscard]] bool sums_columns() const { return leaves_.empty(); }

  [[nodiscard]] Tensor backward(const Tensor& of_y, float* sums) const {
    Tensor of_qkv = at::empty_like(qkv_);
    if (leaves_.empty()) {
      device::attend_backward(here(), kernel_type(qkv_), arguments(), address(of_y), address(of_qkv), sums);
      return of_qkv;
    }
    auto parts = torch::autograd::grad({root_}, leaves_, {of_y.view(shape_).transpose(1, 2)});
    for (Tensor& part : parts) part = part.transpose(1, 2).reshape({qkv_.size(0), -1}).contiguous();
    return at::cat_out(of_qkv, parts, 1);
  }

 private:
  [[nodiscard]] device::Attention arguments() const {
    const auto size = [&](int dimension) { return static_cast<int>(shape_[dimension]); };
    return {shape_[0], size(1), size(2), size(3), address(qkv_), address(y_), address<float>(log_sums_)};
  }

  Tensor qkv_;
  std::array<std::int64_t, 4> shape_;  // items, tokens, heads, head_dim
  Tensor y_, log_sums_;
  std::vector<Tensor> leaves_;  // with `root_`, the graph of LibTorch's attention
  Tensor root_;
};

}  // namespace headroom::ops::fused_vit
