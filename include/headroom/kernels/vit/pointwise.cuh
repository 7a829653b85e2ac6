// The exact GELU, its gradient, and plain casts.
#pragma once

#include <headroom/kernels/vit/strip.cuh>

namespace headroom::kernels::vit {

inline constexpr int pointwise_threads = 128;

/// The standard normal distribution at a point.
struct Normal {
  float density, below;

  /// Abramowitz and Stegun's 26.2.17, which is within 7.5e-8, and shares its one exponential with the density.
  __device__ explicit Normal(float x) {
    density = exp2_fast(x * x * -0.72134752f - 1.32574806f);
    const float t = __fdividef(1, 1 + 0.2316419f * fabsf(x));
    const float tail =
        density * t *
        (0.319381530f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    below = x < 0 ? tail : 1 - tail;
  }
};

/// Returns the sums of this thread's columns. `read` gives a group, and is asked for one past the last.
template <class T>
__device__ __forceinline__ Values map_strip(auto read, auto to, auto function) {
  Values sums{};
  Group<T> next = read(0);
#pragma unroll 1
  for (int group = 0; group < strip_groups; ++group) {
    const Group<T> x = next;
    next = read(group + 1);
#pragma unroll
    for (int i = 0; i < group_rows; ++i) {
      Values values = x[i];
#pragma unroll
      for (int j = 0; j < 8; ++j) sums[j] += values[j] = function(values[j]);
      to.put(group, i, values);
    }
  }
  to.finish();
  return sums;
}

template <class T, bool Fp8>
__device__ __forceinline__ void gelu_of_strip(const Strip& strip, auto read, const Factor& y) {
  map_strip<T>(read, ValueWriter<T, Fp8>(strip, y), [](float value) { return value * Normal(value).below; });
}

template <class T, bool Fp8>
__global__ void __launch_bounds__(pointwise_threads)
    apply_gelu(Shape shape, const void* x, const __grid_constant__ Factor y) {
  const Strip strip{shape};
  gelu_of_strip<T, Fp8>(strip, strip.reader<T>(x), y);
}

template <class T>
__global__ void __launch_bounds__(pointwise_threads)
    cast_values(Shape shape, const void* from, const __grid_constant__ Factor to) {
  const Strip strip{shape};
  map_strip<T>(strip.reader<T>(from), ValueWriter<T, true>(strip, to), [](float value) { return value; });
}

template <class T, bool Fp8>
__global__ void __launch_bounds__(pointwise_threads)
    cast_and_sum(Shape shape, const void* from, const __grid_constant__ Gradient to) {
  const Strip strip{shape};
  const auto same = [](float value) { return value; };
  strip.add_to(to.sums, map_strip<T>(strip.reader<T>(from), GradientWriter<T, Fp8>(strip, to.factor), same));
}

template <class T, bool Fp8>
__device__ __forceinline__ void gelu_backward_of_strip(const Strip& strip, const void* input, const Factor& output,
                                                       auto read_of_output, const Gradient& of_input) {
  GradientWriter<T, Fp8> of_x(strip, of_input.factor);
  ValueWriter<T, Fp8> y(strip, output, true);
  Values sums{};
  Group<T> next_x = strip.read<T>(input, 0), next_of_y = read_of_output(0);
#pragma unroll 1
  for (int group = 0; group < strip_groups; ++group) {
    const Group<T> x = next_x, of_y = next_of_y;
    next_x = strip.read<T>(input, group + 1);
    next_of_y = read_of_output(group + 1);
#pragma unroll
    for (int i = 0; i < group_rows; ++i) {
      Values values = x[i], gradients = of_y[i];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const Normal normal(values[j]);
        sums[j] += gradients[j] *= normal.below + values[j] * normal.density;
        values[j] *= normal.below;
      }
      of_x.put(group, i, gradients);
      if (y.wanted()) y.put(group, i, values);
    }
  }
  of_x.finish();
  y.finish();
  strip.add_to(of_input.sums, sums);
}

template <class T, bool Fp8>
__global__ void __launch_bounds__(pointwise_threads)
    apply_gelu_backward(Shape shape, const void* x, const __grid_constant__ Factor y, const void* of_y,
                        const __grid_constant__ Gradient of_x) {
  const Strip strip{shape};
  gelu_backward_of_strip<T, Fp8>(strip, x, y, strip.reader<T>(of_y), of_x);
}

}  // namespace headroom::kernels::vit
