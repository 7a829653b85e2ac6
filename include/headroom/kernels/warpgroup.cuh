// A product of 64 rows by four warps: Hopper's asynchronous `wgmma`, or the same on `mma.sync` for other cards.
// Warp w has rows 16w to 16w + 15 of the left factor and of the sum, in the fragments of `mma.sync`.
#pragma once

#include <headroom/kernels/tensor_core.cuh>

namespace headroom::kernels {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool compiling_for_hopper = true;
#else
inline constexpr bool compiling_for_hopper = false;
#endif

/// The right factor, 16 deep, in shared memory as blocks of 8 lines of 16 contiguous bytes. A line is one column, or if
/// `Transposed` one depth of 8 columns. It may start at any line, which is how a convolution shifts it.
template <int DepthStride, int ColumnStride, bool Transposed>
struct SharedFactor {
  unsigned address;
};

// An instruction names each register of its sum.
// clang-format off
#define HEADROOM_UP_TO_16(F) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15)
#define HEADROOM_UP_TO_28(F) HEADROOM_UP_TO_16(F) F(16) F(17) F(18) F(19) F(20) F(21) F(22) F(23) F(24) F(25) F(26) \
  F(27)
#define HEADROOM_UP_TO_40(F) HEADROOM_UP_TO_28(F) F(28) F(29) F(30) F(31) F(32) F(33) F(34) F(35) F(36) F(37) F(38) \
  F(39)
#define HEADROOM_UP_TO_48(F) HEADROOM_UP_TO_40(F) F(40) F(41) F(42) F(43) F(44) F(45) F(46) F(47)
#define HEADROOM_UP_TO_64(F) HEADROOM_UP_TO_48(F) F(48) F(49) F(50) F(51) F(52) F(53) F(54) F(55) F(56) F(57) F(58) \
  F(59) F(60) F(61) F(62) F(63)
#define HEADROOM_UP_TO_80(F) HEADROOM_UP_TO_64(F) F(64) F(65) F(66) F(67) F(68) F(69) F(70) F(71) F(72) F(73) F(74) \
  F(75) F(76) F(77) F(78) F(79)
#define HEADROOM_UP_TO_112(F) HEADROOM_UP_TO_80(F) F(80) F(81) F(82) F(83) F(84) F(85) F(86) F(87) F(88) F(89) F(90) \
  F(91) F(92) F(93) F(94) F(95) F(96) F(97) F(98) F(99) F(100) F(101) F(102) F(103) F(104) F(105) F(106) F(107) \
  F(108) F(109) F(110) F(111)
#define HEADROOM_UP_TO_128(F) HEADROOM_UP_TO_112(F) F(112) F(113) F(114) F(115) F(116) F(117) F(118) F(119) F(120) \
  F(121) F(122) F(123) F(124) F(125) F(126) F(127)
#define HEADROOM_NAME(i) ", %" #i
#define HEADROOM_OPERAND(i) , "+f"(sum[i])
#define HEADROOM_WGMMA(type, columns, n, a1, a2, a3, right, transposed)                                       \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type                          \
               " {%0" HEADROOM_UP_TO_##n(HEADROOM_NAME) "}, {%" #n ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #right \
               ", 1, 1, 1, %" #transposed ";"                                                                 \
               : "+f"(sum[0]) HEADROOM_UP_TO_##n(HEADROOM_OPERAND)                                            \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(descriptor), "n"(int{Transposed}))
#define HEADROOM_WGMMA_CASE(columns, n, ...)                                                \
  if constexpr (N == n && std::is_same_v<T, Bf16>) HEADROOM_WGMMA("bf16", columns, n, __VA_ARGS__); \
  else if constexpr (N == n) HEADROOM_WGMMA("f16", columns, n, __VA_ARGS__); else

template <class T, bool Transposed, int N>
__device__ __forceinline__ void wgmma(float (&sum)[N], const unsigned (&left)[4], std::uint64_t descriptor) {
  HEADROOM_WGMMA_CASE(32, 16, 17, 18, 19, 20, 21)
  HEADROOM_WGMMA_CASE(56, 28, 29, 30, 31, 32, 33)
  HEADROOM_WGMMA_CASE(80, 40, 41, 42, 43, 44, 45)
  HEADROOM_WGMMA_CASE(96, 48, 49, 50, 51, 52, 53)
  HEADROOM_WGMMA_CASE(128, 64, 65, 66, 67, 68, 69)
  HEADROOM_WGMMA_CASE(160, 80, 81, 82, 83, 84, 85)
  HEADROOM_WGMMA_CASE(224, 112, 113, 114, 115, 116, 117)
  HEADROOM_WGMMA_CASE(256, 128, 129, 130, 131, 132, 133)
  static_assert(N < 0, "no instruction of this width is listed");
}
// clang-format on

#undef HEADROOM_WGMMA_CASE
#undef HEADROOM_WGMMA
#undef HEADROOM_OPERAND
#undef HEADROOM_NAME
#undef HEADROOM_UP_TO_16
#undef HEADROOM_UP_TO_28
#undef HEADROOM_UP_TO_40
#undef HEADROOM_UP_TO_48
#undef HEADROOM_UP_TO_64
#undef HEADROOM_UP_TO_80
#undef HEADROOM_UP_TO_112
#undef HEADROOM_UP_TO_128

template <class T, bool Hopper>
struct Warpgroup {
  /// Before products whose registers have been written since the last.
  static __device__ __forceinline__ void begin() {
    if constexpr (Hopper) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  }

  /// sum[64 x 2N] += left[64 x 16] right[16 x 2N]. On Hopper it is only started.
  template <int N, int DepthStride, int ColumnStride, bool Transposed>
  static __device__ __forceinline__ void multiply(float (&sum)[N], const unsigned (&left)[4],
                                                  SharedFactor<DepthStride, ColumnStride, Transposed> right) {
    if constexpr (Hopper) {
      const unsigned start_and_depth = (right.address >> 4) + (DepthStride >> 4 << 16);
      wgmma<T, Transposed>(sum, left, std::uint64_t{ColumnStride >> 4} << 32 | start_and_depth);
    } else {
      const unsigned lane = threadIdx.x % 32;
      const unsigned line = right.address + lane % 8 * 16 + lane / 8 % 2 * DepthStride + lane / 16 * ColumnStride;
      auto& blocks = reinterpret_cast<float (&)[N / 4][4]>(sum);
#pragma unroll
      for (int block = 0; block < N / 4; block += 2) {  // an odd count reads one block more, and ignores it
        unsigned b[4];
        load_matrices<Transposed>(b, line + block * ColumnStride);
        multiply_add<T>(blocks[block], left, b[0], b[1]);
        if (block + 1 < N / 4) multiply_add<T>(blocks[block + 1], left, b[2], b[3]);
      }
    }
  }

  /// Closes a group of products.
  static __device__ __forceinline__ void commit() {
    if constexpr (Hopper) asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  /// Waits for all but the last `Pending` groups.
  template <int Pending>
  static __device__ __forceinline__ void await() {
    if constexpr (Hopper) asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
  }

  /// Keeps the compiler from moving other uses of `sum` across this point.
  template <int N>
  static __device__ __forceinline__ void pin(float (&sum)[N]) {
#pragma unroll
    for (float& value : sum) asm volatile("" : "+f"(value)::"memory");
  }

  /// Waits for the whole block's copies, and makes them visible to products.
  static __device__ __forceinline__ void await_block_copies() {
    commit_copies();
    await_copies();
    if constexpr (Hopper) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
  }
};

}  // namespace headroom::kernels
