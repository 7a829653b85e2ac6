// The optimizer's update by our own kernel.
#pragma once

#include <headroom/kernels/optimizer/launchers.hpp>
#include <headroom/ops/tuned/support.hpp>

namespace headroom::ops {

inline bool updates_fused(const at::Tensor& weight) {
  return fuses(weight) && weight.layout() == at::kStrided && weight.is_non_overlapping_and_dense();
}

/// Adam's counts of updates, in the form that the kernel keeps.
inline at::Tensor update_counts(const at::Tensor& weight) {
  return weight.new_zeros({kernels::ceil_div(weight.numel(), kernels::optimizer::chunk)}, at::kInt);
}

/// The weights have one type and one card. Their state, which is empty for SGD, is laid out as they are.
inline void update_fused(at::TensorList weights, std::vector<at::Tensor> gradients, at::TensorList means,
                         at::TensorList squares, at::TensorList counts, const kernels::optimizer::Rule& rule,
                         const at::Tensor& overflowed) {
  const c10::DeviceGuard guard(weights[0].device());
  std::vector<kernels::optimizer::Updated> tensors;
  tensors.reserve(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const at::Tensor& weight = weights[i];
    at::Tensor& gradient = gradients[i];
    bool alike = gradient.layout() == at::kStrided && gradient.dtype() == weight.dtype();
    for (std::int64_t dim = 0; alike && dim < weight.dim(); ++dim) {
      alike = weight.size(dim) == 1 || gradient.stride(dim) == weight.stride(dim);
    }
    if (!alike) gradient = at::empty_like(weight).copy_(gradient.to_dense());
    const auto state = [&](at::TensorList list) { return rule.adam ? list[i].data_ptr() : nullptr; };
    tensors.push_back({weight.data_ptr(), gradient.data_ptr(), state(means), state(squares),
                       static_cast<std::int32_t*>(state(counts)), weight.numel()});
    weight.unsafeGetTensorImpl()->bump_version();
  }
  kernels::optimizer::update(here(), kernel_type(weights[0]), tensors, rule, address<float>(overflowed));
}

}  // namespace headroom::ops
