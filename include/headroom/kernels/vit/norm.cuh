// LayerNorm. A block spans whole rows. T is the products' type, and S the residual stream's.
#pragma once

#include <headroom/kernels/vit/strip.cuh>

namespace headroom::kernels::vit {

inline constexpr int norm_threads = widest_norm / 8;

/// Means over the row, for all threads. Two calls in a row must differ in `turn`.
template <int N>
__device__ __forceinline__ Pack<float, N> row_means(Pack<float, N> parts, int columns, int turn) {
  __shared__ Pack<float, N> of_warps[2][norm_threads / 32];
#pragma unroll
  for (int i = 0; i < N; ++i) parts[i] = warp_sum(parts[i]);
  if (threadIdx.x % 32 == 0) of_warps[turn][threadIdx.x / 32] = parts;
  __syncthreads();
  Pack<float, N> means{};
  const float share = 1.f / columns;
#pragma unroll 1
  for (int warp = 0; warp < blockDim.x / 32; ++warp) {
    parts = of_warps[turn][warp];
#pragma unroll
    for (int i = 0; i < N; ++i) means[i] += parts[i] * share;
  }
  return means;
}

template <class T, class S, bool Fp8>
__global__ void __launch_bounds__(norm_threads)
    normalize(Shape shape, const __grid_constant__ Norm norm, float epsilon) {
  const Strip strip{shape};
  Group<S> next = strip.read<S>(norm.x, 0);
  ValueWriter<T, Fp8> y(strip, norm.y);
  const Values weight = strip.parameter<S>(norm.weight), bias = strip.parameter<S>(norm.bias);
#pragma unroll 1
  for (int group = 0; group < strip_groups; ++group) {
    const Group<S> x = next;
    next = strip.read<S>(norm.x, group + 1);
    Pack<float, group_rows> means{}, variances{};
#pragma unroll
    for (int i = 0; i < group_rows; ++i) {
      for (const float value : x[i].values) means[i] += value;
    }
    means = row_means(means, shape.columns, 0);
#pragma unroll
    for (int i = 0; i < group_rows; ++i) {
      for (const float value : x[i].values) variances[i] += (value - means[i]) * (value - means[i]);
      if (!strip.has(0)) variances[i] = 0;
    }
    variances = row_means(variances, shape.columns, 1);
#pragma unroll
    for (int i = 0; i < group_rows; ++i) {
      const int row = group * group_rows + i;
      const float inverse = rsqrtf(variances[i] + epsilon);
      if (threadIdx.x == 0 && strip.has(row))
        store<float, 2>(norm.moments + 2 * (strip.top + row), {means[i], inverse});
      Values values = x[i];
#pragma unroll
      for (int j = 0; j < 8; ++j) values[j] = (values[j] - means[i]) * inverse * weight[j] + bias[j];
      y.put(group, i, values);
    }
  }
  y.finish();
}

template <class T, class S, bool Fp8>
__global__ void __maxnreg__(168)
    normalize_backward(Shape shape, const __grid_constant__ Norm norm, const __grid_constant__ NormGradients of) {
  const Strip strip{shape};
  GradientWriter<T, Fp8> of_x(strip, of.of_x_again.factor);
  ValueWriter<T, Fp8> y(strip, norm.y, true);
  const Values weight = strip.parameter<S>(norm.weight);
  Values of_weight{}, of_bias{}, sums{};
#pragma unroll 1
  for (int group = 0; group < strip_groups; ++group) {
    Group<S> x = strip.read<S>(norm.x, group);
    Group<T> of_y = strip.read<T>(of.of_y, group);
    const Group<S> of_skip = strip.read<S>(of.of_skip, group);
    Pack<float, 2> moments[group_rows];
    const auto standardized = [&](int i) {
      Values values = x[i];
#pragma unroll
      for (float& value : values.values) value = (value - moments[i][0]) * moments[i][1];
      return values;
    };

    Pack<float, 2 * group_rows> means{};  // of the weighted gradient, and of that times the standardized value
#pragma unroll
    for (int i = 0; i < group_rows; ++i) {
      const int row = group * group_rows + i;
      moments[i] = strip.has(row) ? load<2>(norm.moments + 2 * (strip.top + row)) : Pack<float, 2>{};
      const Values unit = standardized(i), gradient = of_y[i];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        of_bias[j] += gradient[j];
        of_weight[j] += gradient[j] * unit[j];
        means[2 * i] += gradient[j] * weight[j];
        means[2 * i + 1] += gradient[j] * weight[j] * unit[j];
      }
    }
    if (y.wanted()) {
      const Values bias = strip.parameter<S>(norm.bias);
#pragma unroll
      for (int i = 0; i < group_rows; ++i) {
        Values values = standardized(i);
#pragma unroll
        for (int j = 0; j < 8; ++j) values[j] = values[j] * weight[j] + bias[j];
        y.put(group, i, values);
      }
    }
    means = row_means(means, shape.columns, group % 2);
    x.forget_floats();
    of_y.forget_floats();

#pragma unroll
    for (int i = 0; i < group_rows; ++i) {
      const Values unit = standardized(i), gradient = of_y[i];
      Values values = of_skip[i];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        values[j] += moments[i][1] * (gradient[j] * weight[j] - means[2 * i] - unit[j] * means[2 * i + 1]);
        sums[j] += values[j];
      }
      const int row = group * group_rows + i;
      if (strip.has(row)) store(static_cast<S*>(of.of_x) + strip.offset(row), values);
      of_x.put(group, i, values);
    }
  }
  of_x.finish();
  y.finish();
  if (of.of_x_again.sums == nullptr) return;
  strip.add_to(of.of_x_again.sums, sums);
  strip.add_to(of.of_weight, of_weight);
  strip.add_to(of.of_bias, of_bias);
}

}  // namespace headroom::kernels::vit
