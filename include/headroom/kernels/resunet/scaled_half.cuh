// TF32 and float16 both keep 11 significant bits, and float16's products run twice as fast. Scaled by a power of two
// to put its peak near float16's largest, a tensor keeps all 11 in every value down to 2^-28 of that peak.
#pragma once

#include <headroom/kernels/device.cuh>

namespace headroom::kernels::resunet {

/// What a stored value is multiplied by to give the true one. It is 1 without a peak.
__device__ __forceinline__ float unit_of(const float* peak) {
  if (peak == nullptr) return 1;
  constexpr int top_exponent = 14;  // float16 ends at 2^16
  const int biased = min(max(__float_as_int(*peak) >> 23, top_exponent + 1), 254);
  return __int_as_float((biased - top_exponent) << 23);
}

inline constexpr int scale_threads = 512;

/// Magnitudes order as their bits do, with NaN on top.
template <int N>
__global__ void __launch_bounds__(scale_threads) peak_kernel(const float* values, Index count, float* peak) {
  unsigned largest = 0;
#pragma unroll 4
  for (Index i = N * (Index{blockIdx.x} * scale_threads + threadIdx.x); i < count; i += N * scale_threads * gridDim.x) {
    const Pack<float, N> pack = load<N>(values + i);
#pragma unroll
    for (const float value : pack.values) largest = max(largest, __float_as_uint(fabsf(value)) & 0x7fffffff);
  }
  largest = __reduce_max_sync(all_lanes, largest);
  if (threadIdx.x % 32 == 0) atomicMax(reinterpret_cast<unsigned*>(peak), largest);
}

__global__ void __launch_bounds__(scale_threads)
    scale_kernel(const float* values, Index count, const float* peak, F16* halves) {
  const float scale = 1 / unit_of(peak);
  const Index i = 8 * (Index{blockIdx.x} * scale_threads + threadIdx.x);
  if (i >= count) return;
  Pack<float, 8> pack = load<8>(values + i);
#pragma unroll
  for (float& value : pack.values) value *= scale;
  store(halves + i, pack);
}

void find_peak(const Launch& on, const float* values, Index count, float* peak) {
  const bool wide = count % 4 == 0 && aligned(values);
  const auto blocks = std::min<Index>(ceil_div(count, 16 * scale_threads), 4 * on.multiprocessors);
  launch(wide ? peak_kernel<4> : peak_kernel<1>, on, {unsigned(blocks), scale_threads}, values, count, peak);
}

void to_scaled_half(const Launch& on, const float* values, Index count, const float* peak, void* halves) {
  launch(scale_kernel, on, {unsigned(ceil_div(count, 8 * scale_threads)), scale_threads}, values, count, peak, halves);
}

}  // namespace headroom::kernels::resunet
