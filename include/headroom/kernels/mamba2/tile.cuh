// Products of 64 x 64 matrices by a team of four warps, each of which owns a strip of 16 rows.
// `P` is the arithmetic: Bf16, F16, Hopper<either> or Tf32 on tensor cores, or float in IEEE multiply-adds.
#pragma once

#include <headroom/kernels/mamba2/launchers.hpp>
#include <headroom/kernels/mamba2/math.cuh>
#include <headroom/kernels/tensor_core.cuh>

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

inline constexpr int team_threads = 128;

__device__ __forceinline__ int lane() { return threadIdx.x % 32; }
__device__ __forceinline__ int warp_in_team() { return threadIdx.x / 32 % 4; }
/// The shuffle shows the compiler that a warp's lanes agree.
__device__ __forceinline__ int team() { return __shfl_sync(all_lanes, threadIdx.x / team_threads, 0); }

/// A matrix in global memory. A tile that is cut from it has zeros beyond its rows and columns.
template <class T>
struct Window {
  T* origin;
  int pitch, rows, columns;
};

/// A matrix in shared memory. Each row's 16-byte pieces are permuted, so that a column spreads over the banks.
template <class T>
struct alignas(1024) Tile {
  static constexpr int piece = 16 / sizeof(T);
  T values[side * side];

  __device__ static unsigned index(unsigned row, unsigned column) { return row * side + (column ^ row % 8 * piece); }
  __device__ const T* at(int row, int column) const { return values + index(row, column); }
  __device__ T* at(int row, int column) { return values + index(row, column); }

  /// Starts the copy. A whole team calls it.
  __device__ __forceinline__ void fetch(const Window<const T>& from) {
    constexpr int across = side / piece, down = team_threads / across;
    const int row = threadIdx.x % team_threads / across, column = threadIdx.x % across * piece;
    const int rows = column < from.columns ? from.rows : 0;
    const unsigned to = shared_address(at(row, column));
    const T* first = from.origin + (row * from.pitch + column);
    unrolled<side / down>([&](int i) {
      copy_async(to + i * down * side * sizeof(T), first + i * down * from.pitch, row + i * down < rows);
    });
  }
};

/// A thread's share of a warp's strip, laid out as tensor cores leave their sums: two rows, and in each of eight
/// blocks two neighbouring columns.
struct Strip {
  float values[8][4];

  __device__ static int row(int half) { return 16 * warp_in_team() + 8 * half + lane() / 4; }
  __device__ static int column(int block) { return 8 * block + lane() % 4 * 2; }
};

/// One of a thread's 32 places in a strip.
struct Place {
  int block, half, odd;

  __device__ int row() const { return Strip::row(half); }
  __device__ int column() const { return Strip::column(block) + odd; }
  __device__ bool on_diagonal() const { return block % 2 == half && column() == row(); }  // the first is a constant
  __device__ float& of(Strip& strip) const { return strip.values[block][2 * half + odd]; }
  __device__ float of(const Strip& strip) const { return strip.values[block][2 * half + odd]; }
  /// From a vector in shared memory. The two loads of a block become one.
  __device__ float of_column(const float* vector) const { return load<2>(vector + Strip::column(block))[odd]; }
};

template <class Body>
__device__ __forceinline__ void each_place(Body body) {
  unrolled<32>([&](int i) { body(Place{i / 4, i / 2 % 2, i % 2}); });
}

/// A strip in a 16-bit type, as tensor cores take a left operand.
template <class T>
struct Packed {
  unsigned pairs[4][4];

  __device__ unsigned& pair(int block, int half) { return pairs[block / 2][block % 2 * 2 + half]; }
};

template <class T>
using Operand = std::conditional_t<sizeof(T) == 2, Packed<T>, Strip>;

template <class T>
__device__ __forceinline__ Operand<T> narrow(const Strip& strip) {
  if constexpr (sizeof(T) == 4) {
    return strip;
  } else {
    Packed<T> packed;
    unrolled<16>([&](int i) {
      const float* two = strip.values[i / 2] + i % 2 * 2;
      const Pack<T, 2> rounded = convert<T>(Pack<float, 2>{two[0], two[1]});
      packed.pair(i / 2, i % 2) = reinterpret_cast<const unsigned&>(rounded);
    });
    return packed;
  }
}

__device__ __forceinline__ Strip widen(const Strip& strip) { return strip; }

template <class T>
__device__ __forceinline__ Strip widen(Packed<T> packed) {
  Strip strip;
  each_place([&](Place at) {
    const unsigned pair = packed.pair(at.block, at.half);
    if constexpr (std::is_same_v<T, Bf16>) {
      at.of(strip) = __uint_as_float(at.odd ? pair & 0xffff0000 : pair << 16);
    } else {
      at.of(strip) = __half2float(__ushort_as_half(pair >> 16 * at.odd));
    }
  });
  return strip;
}

/// For a loop. The compiler would otherwise widen it once, ahead of the loop, into twice the registers.
template <class Held>
__device__ __forceinline__ Strip widen_anew(Held& held) {
  if constexpr (!std::is_same_v<Held, Strip>)
    unrolled<16>([&](int i) { asm volatile("" : "+r"(held.pair(i / 2, i % 2))); });
  return widen(held);
}

enum class Read { plain, transposed };

/// The warp's strip of a tile.
template <Read How = Read::plain, class T>
__device__ __forceinline__ Operand<T> strip_of(const Tile<T>& tile) {
  Operand<T> strip;
  if constexpr (sizeof(T) == 4) {
    each_place([&](Place at) {
      at.of(strip) = How == Read::plain ? load<2>(tile.at(at.row(), Strip::column(at.block)))[at.odd]
                                        : *tile.at(at.column(), at.row());
    });
  } else {
    const int first = 16 * warp_in_team();
    unrolled<4>([&](int k) {
      const T* row = How == Read::plain ? tile.at(first + lane() % 16, 16 * k + lane() / 16 * 8)
                                        : tile.at(lane() / 16 * 8 + lane() % 8, first + (lane() & 8)) + 16 * k * side;
      load_matrices<How == Read::transposed>(strip.pairs[k], shared_address(row));
    });
  }
  return strip;
}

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

/// Calls `body(two values, row, column)` for each of the thread's pairs.
template <class Body>
__device__ __forceinline__ void each_pair(Strip& strip, Body body) {
  unrolled<16>([&](int i) { body(strip.values[i / 2] + i % 2 * 2, Strip::row(i % 2), Strip::column(i / 2)); });
}

template <class T>
__device__ __forceinline__ void write(Tile<T>& to, Strip strip) {
  each_pair(strip, [&](float* two, int row, int column) { store(to.at(row, column), Pack<float, 2>{two[0], two[1]}); });
}

/// Element i of lane j becomes element j of lane i, among each four lanes.
__device__ __forceinline__ void transpose_among_four(unsigned (&values)[4]) {
  unrolled<4>([&](int i) {
    const int bit = 1 + i / 2, low = i % 2 * (3 - bit);
    const bool upper = lane() & bit;
    const unsigned got = __shfl_xor_sync(all_lanes, upper ? values[low] : values[low + bit], bit);
    values[low] = upper ? got : values[low];
    values[low + bit] = upper ? values[low + bit] : got;
  });
}

/// With `adds`, it adds to what an earlier kernel wrote.
template <class T>
__device__ __forceinline__ void write(const Window<T>& to, Strip strip, bool adds = false) {
  const auto put = [&]<class Bits>(Bits bits, int row, int column) {
    if (row >= to.rows || column >= to.columns) return;
    Bits& place = *reinterpret_cast<Bits*>(to.origin + (row * to.pitch + column));
    if (adds) {
      using Unit = std::conditional_t<sizeof(T) == 4, float,
                                      std::conditional_t<std::is_same_v<T, F16>, __half2, __nv_bfloat162>>;
      const Bits earlier = place;
      unrolled<sizeof(Bits) / 4>(
          [&](int i) { reinterpret_cast<Unit*>(&bits)[i] += reinterpret_cast<const Unit*>(&earlier)[i]; });
    }
    place = bits;
  };
  if constexpr (sizeof(T) == 4) {
    each_pair(strip, [&](float* two, int row, int column) { put(float2{two[0], two[1]}, row, column); });
  } else {  // lanes trade pairs, so that each stores 16 bytes
    Packed<T> packed = narrow<T>(strip);
    unrolled<4>([&](int i) {
      const int half = i / 2, first = i % 2 * 4;
      unsigned piece[4];
      unrolled<4>([&](int block) { piece[block] = packed.pair(first + block, half); });
      transpose_among_four(piece);
      put(uint4{piece[0], piece[1], piece[2], piece[3]}, Strip::row(half), 8 * (first + lane() % 4));
    });
  }
}

}  // namespace headroom::kernels::mamba2
