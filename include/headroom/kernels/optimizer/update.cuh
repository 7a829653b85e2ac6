// Reads and writes each element of the weights and their state once. The arithmetic is float32.
#pragma once

#include <headroom/kernels/device.cuh>
#include <headroom/kernels/optimizer/launchers.hpp>

#include <cmath>

namespace headroom::kernels::optimizer {

inline constexpr int update_threads = 256;

/// It is passed by value, so that a graph captures it and nothing is copied from the host.
template <int Capacity>
struct TensorList {
  int count;
  int first_block[Capacity];
  Updated tensors[Capacity];
};

struct Coefficients {
  bool adam;
  float rate, shrink, epsilon, fresh1, fresh2, beta2, log_beta1, log_beta2;

  explicit Coefficients(const Rule& rule)
      : adam(rule.adam),
        rate(rule.rate),
        shrink(rule.rate * rule.decay),
        epsilon(rule.epsilon),
        fresh1(1 - rule.beta1),
        fresh2(1 - rule.beta2),
        beta2(rule.beta2),
        log_beta1(std::log(rule.beta1)),
        log_beta2(std::log(rule.beta2)) {}
};

/// Good to an ulp, and no slower for a zero, unlike sqrtf.
__device__ __forceinline__ float quick_root(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

/// The block updates `size` elements from `first` on, N to an access.
template <class T, int N>
__device__ __forceinline__ void update_chunk(const Updated& tensor, Index first, int size, const Coefficients& c,
                                             float count) {
  constexpr int most_accesses = chunk / update_threads / N, together = most_accesses < 2 ? most_accesses : 2;
  T *weights = static_cast<T*>(tensor.weight) + first, *means = static_cast<T*>(tensor.mean) + first,
    *squares = static_cast<T*>(tensor.square) + first;
  const T* gradients = static_cast<const T*>(tensor.gradient) + first;
  for (int start = threadIdx.x * N; start < size; start += together * update_threads * N) {
    Pack<float, N> weight[together], gradient[together], mean[together], square[together];
#pragma unroll
    for (int k = 0; k < together; ++k) {
      const int at = start + k * update_threads * N;
      if (at >= size) break;
      weight[k] = load<N>(weights + at);
      gradient[k] = load<N>(gradients + at);
      if (!c.adam) continue;
      mean[k] = load<N>(means + at);
      square[k] = load<N>(squares + at);
    }
    const float step = __fdividef(c.rate, -expm1f(count * c.log_beta1));
    const float correction = rsqrtf(-expm1f(count * c.log_beta2));
#pragma unroll
    for (int k = 0; k < together; ++k) {
      const int at = start + k * update_threads * N;
      if (at >= size) break;
      if (c.adam) {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const float g = gradient[k][i], m = mean[k][i] += c.fresh1 * (g - mean[k][i]);
          square[k][i] = c.beta2 * square[k][i] + c.fresh2 * g * g;
          weight[k][i] -=
              c.shrink * weight[k][i] + step * __fdividef(m, quick_root(square[k][i]) * correction + c.epsilon);
        }
        store(means + at, mean[k]);
        store(squares + at, square[k]);
      } else {
#pragma unroll
        for (int i = 0; i < N; ++i) weight[k][i] -= c.rate * gradient[k][i];
      }
      store(weights + at, weight[k]);
    }
  }
}

template <class T, int Capacity>
__global__ __launch_bounds__(update_threads) void update_tensors(const __grid_constant__ TensorList<Capacity> list,
                                                                 const Coefficients coefficients,
                                                                 const float* overflowed) {
  if (overflowed != nullptr && *overflowed != 0) return;
  int index = 0;
#pragma unroll
  for (int stride = Capacity / 2; stride > 0; stride /= 2) {
    if (index + stride < list.count && list.first_block[index + stride] <= blockIdx.x) index += stride;
  }
  const Updated& tensor = list.tensors[index];
  const Index part = blockIdx.x - list.first_block[index], first = part * chunk;
  const int size = min(Index{chunk}, tensor.size - first);
  const int count = coefficients.adam ? tensor.counts[part] + 1 : 1;

  constexpr int wide = 16 / sizeof(T);
  if (aligned(tensor.weight, tensor.gradient, tensor.mean, tensor.square) && size % wide == 0) {
    update_chunk<T, wide>(tensor, first, size, coefficients, count);
  } else {
    update_chunk<T, 1>(tensor, first, size, coefficients, count);
  }
  __syncthreads();
  if (coefficients.adam && threadIdx.x == 0) tensor.counts[part] = count;
}

}  // namespace headroom::kernels::optimizer
