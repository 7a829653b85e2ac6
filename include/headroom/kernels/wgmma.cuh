// Hopper's `wgmma` in the widths that the kernels use. Its text must name each register of the sum.
#pragma once

#include <headroom/kernels/device.cuh>

namespace headroom::kernels {

__device__ __forceinline__ void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most `Pending` committed groups are in flight.
template <int Pending>
__device__ __forceinline__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// clang-format off
#define HEADROOM_UP_TO_8(F) F(1) F(2) F(3) F(4) F(5) F(6) F(7)
#define HEADROOM_UP_TO_16(F) HEADROOM_UP_TO_8(F) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15)
#define HEADROOM_UP_TO_24(F) HEADROOM_UP_TO_16(F) F(16) F(17) F(18) F(19) F(20) F(21) F(22) F(23)
#define HEADROOM_UP_TO_28(F) HEADROOM_UP_TO_24(F) F(24) F(25) F(26) F(27)
#define HEADROOM_UP_TO_32(F) HEADROOM_UP_TO_28(F) F(28) F(29) F(30) F(31)
#define HEADROOM_UP_TO_40(F) HEADROOM_UP_TO_32(F) F(32) F(33) F(34) F(35) F(36) F(37) F(38) F(39)
#define HEADROOM_UP_TO_48(F) HEADROOM_UP_TO_40(F) F(40) F(41) F(42) F(43) F(44) F(45) F(46) F(47)
#define HEADROOM_UP_TO_64(F) HEADROOM_UP_TO_48(F) F(48) F(49) F(50) F(51) F(52) F(53) F(54) F(55) F(56) F(57) F(58) \
  F(59) F(60) F(61) F(62) F(63)
#define HEADROOM_UP_TO_80(F) HEADROOM_UP_TO_64(F) F(64) F(65) F(66) F(67) F(68) F(69) F(70) F(71) F(72) F(73) F(74) \
  F(75) F(76) F(77) F(78) F(79)
#define HEADROOM_UP_TO_96(F) HEADROOM_UP_TO_80(F) F(80) F(81) F(82) F(83) F(84) F(85) F(86) F(87) F(88) \
  F(89) F(90) F(91) F(92) F(93) F(94) F(95)
#define HEADROOM_UP_TO_112(F) HEADROOM_UP_TO_96(F) F(96) F(97) F(98) F(99) F(100) F(101) F(102) F(103) F(104) \
  F(105) F(106) F(107) F(108) F(109) F(110) F(111)
#define HEADROOM_UP_TO_128(F) HEADROOM_UP_TO_112(F) F(112) F(113) F(114) F(115) F(116) F(117) F(118) F(119) F(120) \
  F(121) F(122) F(123) F(124) F(125) F(126) F(127)
#define HEADROOM_NAME(i) ", %" #i
#define HEADROOM_OPERAND(i) , "+f"(sum[i])
#define HEADROOM_WGMMA(type, columns, n, factors, ...)                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type \
               " {%0" HEADROOM_UP_TO_##n(HEADROOM_NAME) "}, " factors ";"            \
               : "+f"(sum[0]) HEADROOM_UP_TO_##n(HEADROOM_OPERAND) : __VA_ARGS__)
#define HEADROOM_CASE(columns, n, ...)                                                              \
  if constexpr (N == n && std::is_same_v<T, Bf16>) HEADROOM_WGMMA("bf16", columns, n, __VA_ARGS__); \
  else if constexpr (N == n) HEADROOM_WGMMA("f16", columns, n, __VA_ARGS__); else
#define HEADROOM_INPUTS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right)

/// Both factors are descriptors of shared memory.
template <class T, int N>
__device__ __forceinline__ void wgmma(float (&sum)[N], std::uint64_t left, std::uint64_t right) {
  HEADROOM_CASE(128, 64, "%64, %65, 1, 1, 1, 0, 0", "l"(left), "l"(right))
  HEADROOM_CASE(160, 80, "%80, %81, 1, 1, 1, 0, 0", "l"(left), "l"(right))
  HEADROOM_CASE(192, 96, "%96, %97, 1, 1, 1, 0, 0", "l"(left), "l"(right))
  HEADROOM_CASE(224, 112, "%112, %113, 1, 1, 1, 0, 0", "l"(left), "l"(right))
  HEADROOM_CASE(256, 128, "%128, %129, 1, 1, 1, 0, 0", "l"(left), "l"(right))
  static_assert(N < 0, "no instruction of this width is listed");
}

template <class T, int N>
__device__ __forceinline__ void wgmma_transposed(float (&sum)[N], const unsigned (&left)[4], std::uint64_t right) {
  HEADROOM_CASE(32, 16, "{%16, %17, %18, %19}, %20, 1, 1, 1, 1", HEADROOM_INPUTS)
  HEADROOM_CASE(56, 28, "{%28, %29, %30, %31}, %32, 1, 1, 1, 1", HEADROOM_INPUTS)
  HEADROOM_CASE(64, 32, "{%32, %33, %34, %35}, %36, 1, 1, 1, 1", HEADROOM_INPUTS)
  HEADROOM_CASE(80, 40, "{%40, %41, %42, %43}, %44, 1, 1, 1, 1", HEADROOM_INPUTS)
  HEADROOM_CASE(96, 48, "{%48, %49, %50, %51}, %52, 1, 1, 1, 1", HEADROOM_INPUTS)
  static_assert(N < 0, "no instruction of this width is listed");
}

/// For sums of a few steps, whose first overwrites them instead of adding to zeros.
template <class T, bool Adds, bool Transposed = false, int N>
__device__ __forceinline__ void wgmma_short(float (&sum)[N], std::uint64_t left, std::uint64_t right) {
#define HEADROOM_SHARED "l"(left), "l"(right), "n"(int{Adds}), "n"(int{Transposed})
  HEADROOM_CASE(16, 8, "%8, %9, %10, 1, 1, 0, %11", HEADROOM_SHARED)
  HEADROOM_CASE(32, 16, "%16, %17, %18, 1, 1, 0, %19", HEADROOM_SHARED)
  HEADROOM_CASE(128, 64, "%64, %65, %66, 1, 1, 0, %67", HEADROOM_SHARED)
#undef HEADROOM_SHARED
  static_assert(N < 0, "no instruction of this width is listed");
}

template <class T, bool Adds, int N>
__device__ __forceinline__ void wgmma_short(float (&sum)[N], const unsigned (&left)[4], std::uint64_t right) {
  HEADROOM_CASE(16, 8, "{%8, %9, %10, %11}, %12, %13, 1, 1, 0", HEADROOM_INPUTS, "n"(int{Adds}))
  HEADROOM_CASE(32, 16, "{%16, %17, %18, %19}, %20, %21, 1, 1, 0", HEADROOM_INPUTS, "n"(int{Adds}))
  HEADROOM_CASE(48, 24, "{%24, %25, %26, %27}, %28, %29, 1, 1, 0", HEADROOM_INPUTS, "n"(int{Adds}))
  HEADROOM_CASE(64, 32, "{%32, %33, %34, %35}, %36, %37, 1, 1, 0", HEADROOM_INPUTS, "n"(int{Adds}))
  static_assert(N < 0, "no instruction of this width is listed");
}
// clang-format on

#undef HEADROOM_INPUTS
#undef HEADROOM_CASE
#undef HEADROOM_WGMMA
#undef HEADROOM_OPERAND
#undef HEADROOM_NAME
#undef HEADROOM_UP_TO_8
#undef HEADROOM_UP_TO_16
#undef HEADROOM_UP_TO_24
#undef HEADROOM_UP_TO_28
#undef HEADROOM_UP_TO_32
#undef HEADROOM_UP_TO_40
#undef HEADROOM_UP_TO_48
#undef HEADROOM_UP_TO_64
#undef HEADROOM_UP_TO_80
#undef HEADROOM_UP_TO_96
#undef HEADROOM_UP_TO_112
#undef HEADROOM_UP_TO_128

}  // namespace headroom::kernels
