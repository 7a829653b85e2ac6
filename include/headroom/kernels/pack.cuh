// Element types, and their wide loads and stores.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

namespace headroom::kernels {

using Bf16 = __nv_bfloat16;
using F16 = __half;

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

/// Two 16-bit elements in one register.
template <class T>
__device__ __forceinline__ unsigned to_word(float low, float high) {
  const Pack<T, 2> pair = convert<T>(Pack<float, 2>{low, high});
  return reinterpret_cast<const unsigned&>(pair);
}

/// Into the L2 cache.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace headroom::kernels
