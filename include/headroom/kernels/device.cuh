// Launching, element types, wide loads and sums, for all kernels.
#pragma once

#include <headroom/kernels/launch.hpp>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <type_traits>

namespace headroom::kernels {

using Bf16 = __nv_bfloat16;
using F16 = __half;

/// Use: with_type(type, [&]<class T>() { launch(kernel<T>, ...); });
template <class Visitor>
void with_type(Type type, Visitor visit) {
  if (type == Type::f32) return visit.template operator()<float>();
  if (type == Type::bf16) return visit.template operator()<Bf16>();
  visit.template operator()<F16>();
}

struct Blocks {
  dim3 grid, threads;
  int shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Launch& on, const Blocks& blocks, const Arguments&... arguments) {
  if (blocks.shared_bytes > 32 * 1024) {  // the default limit, 48 KiB, includes static shared memory
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, blocks.shared_bytes),
          "reserving shared memory");
  }
  kernel<<<blocks.grid, blocks.threads, blocks.shared_bytes, on.stream>>>(static_cast<Parameters>(arguments)...);
  check(cudaGetLastError(), "launching a tuned kernel");
}

/// N elements that move as one access, or as several of 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];

  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }
};

template <class To, class From, int N>
__device__ __forceinline__ Pack<To, N> convert(const Pack<From, N>& from) {
  Pack<To, N> to;
  if constexpr (std::is_same_v<From, float> && sizeof(To) == 2 && N % 2 == 0) {
#pragma unroll
    for (int i = 0; i < N; i += 2) {  // one instruction rounds two
      if constexpr (std::is_same_v<To, Bf16>) {
        reinterpret_cast<__nv_bfloat162&>(to[i]) = __floats2bfloat162_rn(from[i], from[i + 1]);
      } else {
        reinterpret_cast<__half2&>(to[i]) = __floats2half2_rn(from[i], from[i + 1]);
      }
    }
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) to[i] = static_cast<To>(static_cast<float>(from[i]));
  }
  return to;
}

/// `from` is aligned as a Pack<T, N>.
template <int N, class T>
__device__ __forceinline__ Pack<float, N> load(const T* from) {
  const Pack<T, N> stored = *reinterpret_cast<const Pack<T, N>*>(from);
  return convert<float>(stored);
}

template <class T, int N>
__device__ __forceinline__ void store(T* to, const Pack<float, N>& values) {
  *reinterpret_cast<Pack<T, N>*>(to) = convert<T>(values);
}

/// One instruction, within 2 units in the last place. Results below 1e-38 are zero.
__device__ __forceinline__ float exp2_fast(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

inline constexpr unsigned all_lanes = 0xffffffff;

/// The sum over the lanes that differ only in the bits from `Low` up to, but not including, `High`. All get it.
template <int High = 32, int Low = 1, class T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
  for (int bit = High / 2; bit >= Low; bit /= 2) value += __shfl_xor_sync(all_lanes, value, bit);
  return value;
}

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

}  // namespace headroom::kernels
