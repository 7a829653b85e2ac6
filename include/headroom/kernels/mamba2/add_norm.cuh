// The residual stream's addition, and the norm that follows it.
#pragma once

#include <headroom/kernels/mamba2/rms_norm.cuh>

namespace headroom::kernels::mamba2 {

inline constexpr int add_columns = 4;
static_assert(add_columns * norm_threads == max_d_model);

template <class T, class W>
__global__ __launch_bounds__(norm_threads) void add_norm_forward(Norm shape, const W* residual, const T* update, W* sum,
                                                                 T* normed) {
  const int width = shape.width;
  for (RmsNorm<add_columns, W> norm(shape); norm.has_rows(); norm.next_row()) {
    Pack<float, add_columns> earlier{};
    if (residual != nullptr) earlier = norm.read(residual, width);
    auto x = norm.read(update, width);
    unrolled<add_columns>([&](int i) { x[i] += earlier[i]; });
    norm.write(sum, width, x);
    norm.write(normed, width, norm.forward(x));
  }
}

template <class T, class W>
__global__ __launch_bounds__(norm_threads) void add_norm_gradients(Norm shape, const W* sum, const W* d_sum,
                                                                   const T* d_normed, W* d_residual, T* d_update,
                                                                   float* weight_parts) {
  const int width = shape.width;
  RmsNorm<add_columns, W> norm(shape);
  for (norm.begin_backward(); norm.has_rows(); norm.next_row()) {
    Pack<float, add_columns> later{};
    if (d_sum != nullptr) later = norm.read(d_sum, width);
    const auto x = norm.read(sum, width);
    auto gradient = norm.read(d_normed, width);
    norm.backward(x, gradient);
    unrolled<add_columns>([&](int i) { gradient[i] += later[i]; });
    if (d_residual != nullptr) norm.write(d_residual, width, gradient);
    norm.write(d_update, width, gradient);
  }
  norm.write_weight_parts(weight_parts);
}

}  // namespace headroom::kernels::mamba2
