#pragma once

#include <headroom/kernels/tft/launchers.hpp>
#include <headroom/ops/tuned/support.hpp>

namespace headroom::ops::tft {

namespace device = kernels::tft;

inline device::Array array(const Tensor& x) {
  return x.defined() ? device::Array{x.data_ptr(), kernel_type(x)} : device::Array{};
}

/// Casts, stacks and fills that share one launch. What it returns has its values only after `run`.
class Copies {
 public:
  /// [parts, ...], dense, aligned and in `type`. A lone part that is all that already is not copied.
  Tensor stack(at::TensorList parts, c10::ScalarType type) {
    const Tensor& first = parts[0];
    const bool aligned = kernels::aligned(first.data_ptr());
    if (parts.size() == 1 && first.scalar_type() == type && first.is_contiguous() && aligned) return first.unsqueeze(0);
    at::DimVector shape(first.sizes());
    shape.insert(shape.begin(), std::ssize(parts));
    Tensor stacked = held_.emplace_back(at::empty(shape, first.options().dtype(type)));
    auto* to = address<std::byte>(stacked);
    for (const Tensor& part : parts) {
      add(part, {to, kernel_type(type)});
      to += part.numel() * stacked.element_size();
    }
    return stacked;
  }

  Tensor dense(const Tensor& x, c10::ScalarType type) { return stack(x, type).squeeze(0); }

  Tensor zeros(at::IntArrayRef shape, const at::TensorOptions& options) {
    Tensor x = held_.emplace_back(at::empty(shape, options));
    if (x.numel() > 0) copies_.push_back({{}, array(x), x.numel(), 1, x.numel(), 0, 0});
    return x;
  }

  void run() {
    device::copy(here(), copies_);
    copies_.clear();
    held_.clear();
  }

 private:
  void add(const Tensor& part, device::Array to) {
    const bool strided = !part.is_contiguous() && part.dim() == 3 && part.stride(2) == 1;
    const Tensor& from = held_.emplace_back(strided ? part : part.contiguous());
    const std::int64_t count = from.numel();
    copies_.push_back(
        strided ? device::Copy{array(from), to, count, from.size(1), from.size(2), from.stride(0), from.stride(1)}
                : device::Copy{array(from), to, count, 1, count, 0, 0});
  }

  std::vector<device::Copy> copies_;
  std::vector<Tensor> held_;
};

}  // namespace headroom::ops::tft
