// Warp-wide matrix products, as every card from 8.0 on has them.
// The fragment layouts are those of `mma.sync` in the PTX manual, with row = lane / 4 and column = lane % 4.
#pragma once

#include <headroom/kernels/device.cuh>
#include <headroom/kernels/shared_memory.cuh>

namespace headroom::kernels {

/// Four 8 x 8 matrices of 16-bit elements. Lane i gives the address of row i % 8 of matrix i / 8.
template <bool Transposed = false>
__device__ __forceinline__ void load_matrices(unsigned (&to)[4], unsigned row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row)
                 : "memory");
  }
}

/// sum[16 x 8] += a[16 x k] b[k x 8], where k is 16, or 8 for float, whose operands are cut to TF32.
template <class T>
__device__ __forceinline__ void multiply_add(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define HEADROOM_MMA(shape, type)                                            \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])               \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, float>) {
    HEADROOM_MMA("m16n8k8", "tf32");
  } else if constexpr (std::is_same_v<T, Bf16>) {
    HEADROOM_MMA("m16n8k16", "bf16");
  } else {
    HEADROOM_MMA("m16n8k16", "f16");
  }
#undef HEADROOM_MMA
}

/// Tensor cores drop the low bits of a float, which biases a sum unless it was rounded first.
__device__ __forceinline__ float round_to_tf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return __uint_as_float(bits);
}

}  // namespace headroom::kernels
