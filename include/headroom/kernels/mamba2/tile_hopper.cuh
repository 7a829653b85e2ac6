// A tile's product as Hopper's `wgmma`, which reads the right factor straight from shared memory.
#pragma once

#include <headroom/kernels/mamba2/tile_product.cuh>

namespace headroom::kernels::mamba2 {

// clang-format off
#define HEADROOM_FOUR(kind, array, i) kind(array[i][0]), kind(array[i][1]), kind(array[i][2]), kind(array[i][3])
#define HEADROOM_SIXTEEN(kind, array, i) HEADROOM_FOUR(kind, array, i), HEADROOM_FOUR(kind, array, i + 1), \
                                         HEADROOM_FOUR(kind, array, i + 2), HEADROOM_FOUR(kind, array, i + 3)
#define HEADROOM_STEP(type, factors, keeps)                                                                        \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, "    \
  "%11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "     \
  factors ", " #keeps ", 1, 1, %52;\n"
// One statement, so that the compiler can put no move of a register between the fence and the wait.
#define HEADROOM_PRODUCT(type, keeps)                                                                              \
  asm volatile("wgmma.fence.sync.aligned;\n"                                                                       \
               HEADROOM_STEP(type, "{%32, %33, %34, %35}, %48", keeps)                                             \
               HEADROOM_STEP(type, "{%36, %37, %38, %39}, %49", 1)                                                 \
               HEADROOM_STEP(type, "{%40, %41, %42, %43}, %50", 1)                                                 \
               HEADROOM_STEP(type, "{%44, %45, %46, %47}, %51", 1)                                                 \
               "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;"                                \
               : HEADROOM_SIXTEEN("+f", sum.values, 0), HEADROOM_SIXTEEN("+f", sum.values, 4)                      \
               : HEADROOM_SIXTEEN("r", left.pairs, 0), "l"(first), "l"(first + step), "l"(first + 2 * step),       \
                 "l"(first + 3 * step), "n"(int{How == Read::plain})                                               \
               : "memory")
// clang-format on

/// A whole team calls it. In a build without Hopper's code, it is the product of other cards.
template <class P, Read How = Read::plain>
  requires on_hopper<P>
__device__ __forceinline__ void add_product(Strip& sum, const Packed<Stored<P>>& left, const Tile<Stored<P>>& right,
                                            bool starts = false) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // In units of 16 bytes. A tile's permutation is the hardware's 128-byte swizzle, which repeats after eight rows.
  constexpr std::uint64_t swizzled = 1ULL << 62, eight_rows = 64, step = How == Read::plain ? 2 * eight_rows : 2;
  const std::uint64_t first = swizzled | eight_rows << 32 | shared_address(&right) >> 4;
  if (std::is_same_v<Stored<P>, Bf16>) {
    if (starts) HEADROOM_PRODUCT("bf16", 0);
    if (!starts) HEADROOM_PRODUCT("bf16", 1);
  } else {
    if (starts) HEADROOM_PRODUCT("f16", 0);
    if (!starts) HEADROOM_PRODUCT("f16", 1);
  }
#else
  add_product<Stored<P>, How>(sum, left, right, starts);
#endif
}

#undef HEADROOM_PRODUCT
#undef HEADROOM_STEP
#undef HEADROOM_SIXTEEN
#undef HEADROOM_FOUR

}  // namespace headroom::kernels::mamba2
