// A strip times a tile.
// `P` is the arithmetic: Bf16, F16, Hopper<either> or Tf32 on tensor cores, or float in IEEE multiply-adds.
#pragma once

#include <headroom/kernels/mamba2/tile.cuh>

namespace headroom::kernels::mamba2 {

struct Tf32 {};
template <class T>
struct Hopper {};

template <class P>
inline constexpr bool on_hopper = false;
template <class T>
inline constexpr bool on_hopper<Hopper<T>> = true;

template <class P>
struct Storage : std::conditional<std::is_same_v<P, Tf32>, float, P> {};
template <class T>
struct Storage<Hopper<T>> : Storage<T> {};
template <class P>
using Stored = Storage<P>::type;

/// sum += left * right. If it `starts` the sum, which must be a constant, what `sum` held does not count.
template <class P, Read How = Read::plain>
__device__ __forceinline__ void add_product(Strip& sum, const Packed<P>& left, const Tile<P>& right,
                                            bool starts = false) {
  if (starts) sum = {};
  unrolled<16>([&](int i) {
    const int k = i / 4, n = i % 4;
    const P* row = How == Read::plain ? right.at(lane() % 16, 16 * n + lane() / 16 * 8) + 16 * k * side
                                      : right.at(lane() / 16 * 8 + lane() % 8, 16 * k + (lane() & 8)) + 16 * n * side;
    unsigned b[4];
    load_matrices<How == Read::plain>(b, shared_address(row));
    multiply_add<P>(sum.values[2 * n], left.pairs[k], b[0], b[1]);
    multiply_add<P>(sum.values[2 * n + 1], left.pairs[k], b[2], b[3]);
  });
}

template <Read How>
__device__ __forceinline__ void add_tf32_product(Strip& sum, const Strip& left, const Tile<float>& right) {
  const auto bits = [](float value) { return __float_as_uint(round_to_tf32(value)); };
  const int inner = Strip::column(0), outer = lane() / 4;
  unrolled<8>([&](int k) {
    // The order of a sum's terms is free, so a strip's two columns can stand for terms q and q + 4.
    const float* from = left.values[k];
    const unsigned a[4]{bits(from[0]), bits(from[2]), bits(from[1]), bits(from[3])};
    unrolled<8>([&](int n) {
      const Pack<float, 2> b = How == Read::plain ? Pack<float, 2>{right.at(inner, 8 * n + outer)[8 * k * side],
                                                                   right.at(inner + 1, 8 * n + outer)[8 * k * side]}
                                                  : load<2>(right.at(outer, 8 * k + inner) + 8 * n * side);
      multiply_add<float>(sum.values[n], a, bits(b[0]), bits(b[1]));
    });
  });
}

template <Read How>
__device__ __forceinline__ void add_ieee_product(Strip& sum, const Strip& left, const Tile<float>& right) {
  const int outer = Strip::column(0);
#pragma unroll 1
  for (int owner = 0; owner < 4; ++owner) {  // four lanes share each row of `left`
    unrolled<8>([&](int k) {
      float a[4];
      unrolled<4>([&](int i) { a[i] = __shfl_sync(all_lanes, left.values[k][i], owner, 4); });
      unrolled<8>([&](int n) {
        Pack<float, 2> b[2];
        unrolled<2>([&](int i) {
          b[i] = How == Read::plain ? load<2>(right.at(2 * owner + i, 8 * n + outer) + 8 * k * side)
                                    : load<2>(right.at(outer + i, 8 * k + 2 * owner) + 8 * n * side);
        });
        unrolled<8>([&](int i) {
          const int term = i / 4, half = i / 2 % 2, odd = i % 2;
          sum.values[n][i % 4] += a[2 * half + term] * (How == Read::plain ? b[term][odd] : b[odd][term]);
        });
      });
    });
  }
}

template <class P, Read How = Read::plain>
__device__ __forceinline__ void add_product(Strip& sum, const Strip& left, const Tile<float>& right,
                                            bool starts = false) {
  if (starts) sum = {};
  if constexpr (std::is_same_v<P, Tf32>) {
    add_tf32_product<How>(sum, left, right);
  } else {
    add_ieee_product<How>(sum, left, right);
  }
}

}  // namespace headroom::kernels::mamba2
