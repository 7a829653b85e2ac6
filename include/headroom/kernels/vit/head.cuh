// One head of attention in shared memory, and Hopper's products on it. A warpgroup takes 64 tokens as its rows.
#pragma once

#include <headroom/kernels/vit/launchers.hpp>
#include <headroom/kernels/warpgroup.cuh>

namespace headroom::kernels::vit {

inline constexpr int token_step = 16;

/// [tokens, D] in shared memory, as blocks of 8 tokens by 16 columns. Rows of zeros pad it to a whole step.
template <class T, int D>
struct HeadMatrix {
  using Layout = Lines<2>;
  static constexpr int block_bytes = 8 * Layout::bytes, eight_tokens_bytes = 16 * D;
  unsigned address;

  static constexpr int bytes(int tokens) { return round_up(tokens, token_step) * D * 2; }
  static __device__ unsigned offset(unsigned token, unsigned column) {
    return Layout::swizzled(token / 8 * eight_tokens_bytes + column / 16 * block_bytes + token % 8 * Layout::bytes +
                            column % 16 * 2);
  }

  /// By the whole block, of `Threads`. Those that read one token are neighbours, and each keeps to its columns.
  template <int Threads>
  __device__ __forceinline__ void fetch(const T* from, int pitch, int tokens) const {
    constexpr int at_once = Threads / D * 8;
    if (threadIdx.x >= at_once * D / 8) return;
    const int first = threadIdx.x / (D / 8), column = threadIdx.x % (D / 8) * 8;
    unsigned to = address + offset(first, column);
    for (int token = first; token < round_up(tokens, token_step); token += at_once, to += at_once * D * 2) {
      copy_async(to, from + (min(token, tokens - 1) * pitch + column), token < tokens);
    }
  }

  /// For a product over 16 columns. A descriptor counts in units of 16 bytes.
  [[nodiscard]] __device__ std::uint64_t across(int token, int column) const {
    return Layout::descriptor(0, 16, eight_tokens_bytes) | (address / 16 + token * (D / 8) + column);
  }
  /// For a product over 16 tokens.
  [[nodiscard]] __device__ std::uint64_t down(int token) const {
    return Layout::descriptor(0, block_bytes, eight_tokens_bytes) | (address / 16 + token * (D / 8));
  }
};

/// 64 tokens of a matrix, as the left factor of a product. It is faster from registers, where they have room.
template <class T, int D, bool InRegisters = true>
struct HeadTile {
  unsigned pairs[D / 16][4];

  HeadTile() = default;
  __device__ __forceinline__ HeadTile(HeadMatrix<T, D> matrix, int top) {
    const int lane = threadIdx.x % 32, row = top + threadIdx.x / 32 % 4 * 16 + lane % 16;
#pragma unroll
    for (int i = 0; i < D / 16; ++i)
      load_matrices(pairs[i], matrix.address + matrix.offset(row, lane / 16 * 8) + i * matrix.block_bytes);
  }
  __device__ __forceinline__ const auto& step(int i) const { return pairs[i]; }
};

template <class T, int D>
struct HeadTile<T, D, false> {
  HeadMatrix<T, D> matrix;
  int top;

  __device__ __forceinline__ std::uint64_t step(int i) const { return matrix.across(top, 16 * i); }
};

/// Starts scores = `left` times the transpose of the tokens of `right` from `token` on.
template <class T, int D, int N>
__device__ __forceinline__ void start_scores(float (&scores)[N], const auto& left, HeadMatrix<T, D> right, int token) {
  wgmma_short<T, false>(scores, left.step(0), right.across(token, 0));
#pragma unroll
  for (int i = 1; i < D / 16; ++i) wgmma_short<T, true>(scores, left.step(i), right.across(token, 16 * i));
}

/// A tile of weights for `Tokens` tokens, as the left factor of a product.
template <class T, int Tokens>
struct Weights {
  unsigned pairs[Tokens / 16][4];

  __device__ __forceinline__ void set(int element, float first, float second) {
    pairs[element / 8][element / 2 % 4] = to_word<T>(first, second);
    asm volatile("" : "+r"(pairs[element / 8][element / 2 % 4]));  // or it is packed between the products
  }

  /// Starts sum += these, times the tokens of `right` from `token` on.
  template <int D>
  __device__ __forceinline__ void start_mixing(float (&sum)[D / 2], HeadMatrix<T, D> right, int token) const {
#pragma unroll
    for (int step = 0; step < Tokens / 16; ++step) wgmma_transposed<T>(sum, pairs[step], right.down(token + 16 * step));
  }
};

/// Starts the products that `start` issues, as one group.
__device__ __forceinline__ void start_group(auto start) {
  begin_products();
  start();
  commit_products();
}

/// Waits for all groups but the last `Pending`, after which `sums` may be read.
template <int Pending>
__device__ __forceinline__ void await_groups(auto&... sums) {
  await_products<Pending>();
  (pin(sums), ...);
}

/// Calls visit<Tokens>(first) along the head. Only the short steps at the end can reach past it.
template <int Chunk = tile_rows>
__device__ __forceinline__ void for_chunks(int tokens, auto visit) {
  int first = 0;
#pragma unroll 1
  for (; first + Chunk <= tokens; first += Chunk) visit.template operator()<Chunk>(first);
#pragma unroll 1
  for (; first < tokens; first += token_step) visit.template operator()<token_step>(first);
}

/// Neighbouring lanes trade pairs, so that each store fills whole sectors.
template <class T, int N>
__device__ __forceinline__ void store_tile(T* to, int pitch, int top, int tokens, const float (&tile)[N]) {
  const bool odd = threadIdx.x % 2 == 1;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = top + row_in_tile() + 8 * half;
    T* line = to + row * pitch + threadIdx.x % 4 / 2 * 4 + (odd ? 8 : 0);
#pragma unroll
    for (int i = 2 * half; i < N; i += 8) {
      const unsigned left = to_word<T>(tile[i], tile[i + 1]), right = to_word<T>(tile[i + 4], tile[i + 5]);
      const unsigned traded = __shfl_xor_sync(all_lanes, odd ? left : right, 1);
      if (row < tokens) *reinterpret_cast<uint2*>(line + i / 8 * 16) = odd ? uint2{traded, right} : uint2{left, traded};
    }
  }
}

/// Where head number `index`, counted over all items, lies.
template <int D>
struct HeadPlace {
  int width;
  Index in_y, in_qkv, in_log_sums;

  __device__ HeadPlace(const Attention& attention, unsigned index) : width(attention.heads * D) {
    const Index first_row = Index{index / attention.heads} * attention.tokens;
    in_y = first_row * width + index % attention.heads * D;
    in_qkv = in_y + 2 * first_row * width;
    in_log_sums = Index{index} * attention.tokens;
  }
};

template <int D>
__device__ __forceinline__ float score_scale() {
  return 1 / sqrtf(D);
}

}  // namespace headroom::kernels::vit
