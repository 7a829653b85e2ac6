// 64 x 64 matrices, as a team of four warps moves them between memory and registers. Each warp owns a strip of 16 rows.
#pragma once

#include <headroom/kernels/mamba2/launchers.hpp>
#include <headroom/kernels/mamba2/math.cuh>
#include <headroom/kernels/tensor_core.cuh>

namespace headroom::kernels::mamba2 {

inline constexpr int team_threads = 128;

__device__ __forceinline__ int lane() { return threadIdx.x % 32; }
__device__ __forceinline__ int warp_in_team() { return threadIdx.x / 32 % 4; }
__device__ __forceinline__ int team() { return warp_uniform(threadIdx.x / team_threads); }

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
      packed.pair(i / 2, i % 2) = to_word<T>(two[0], two[1]);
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
