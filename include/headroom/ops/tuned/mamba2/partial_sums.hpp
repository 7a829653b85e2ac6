#pragma once

#include <headroom/kernels/mamba2/launchers.hpp>
#include <headroom/ops/tuned/support.hpp>

namespace headroom::ops::fused_mamba {

namespace device = kernels::mamba2;

inline device::Types types_of(const Tensor& activation, const Tensor& weight) {
  return {kernel_type(activation), kernel_type(weight), allows_tf32(at::Float32Op::MATMUL)};
}

/// Gradients of small weights, which kernels leave as rows of partial sums.
class PartialSums {
 public:
  float* add(const Tensor& weight, std::int64_t rows) {
    const Tensor& parts = parts_.emplace_back(at::empty({rows, weight.numel()}, weight.options().dtype(at::kFloat)));
    const Tensor& result = results_.emplace_back(at::empty_like(weight));
    sums_.each.at(sums_.count++) = {address<float>(parts), rows, static_cast<int>(weight.numel()), address(result)};
    return address<float>(parts);
  }

  /// In the order in which they were added.
  variable_list finish(const device::Types& types) {
    device::sum_parts(here(), types, sums_);
    return std::move(results_);
  }

 private:
  device::Sums sums_{};
  variable_list parts_, results_;
};

}  // namespace headroom::ops::fused_mamba
