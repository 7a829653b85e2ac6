// Attention's backward pass on Hopper. A block holds one whole head. Its warpgroups share out the tiles of keys and the
// tiles of queries, and make the probabilities for each: that is two products more, but no sum crosses warpgroups.
#pragma once

#include <headroom/kernels/vit/head.cuh>

namespace headroom::kernels::vit {

inline constexpr int backward_warpgroups = 3, backward_threads = backward_warpgroups * warpgroup_threads;

template <class T, int D>
class HeadGradients {
 public:
  using Matrix = HeadMatrix<T, D>;

  /// The last tile of rows reaches past its matrix. What comes of those rows is dropped.
  static constexpr int shared_bytes(int tokens) {
    return sizeof(Rows) + 3 * Matrix::bytes(tokens) + Matrix::bytes(round_up(tokens, tile_rows));
  }

  __device__ HeadGradients(const Attention& attention, void* memory, T* of_qkv, float* sums)
      : tokens_(attention.tokens),
        place_(attention, blockIdx.x),
        rows_(*static_cast<Rows*>(memory)),
        queries_{shared_address(&rows_ + 1)},
        keys_{queries_.address + Matrix::bytes(tokens_)},
        values_{keys_.address + Matrix::bytes(tokens_)},
        of_y_{values_.address + Matrix::bytes(tokens_)},
        of_qkv_(of_qkv + place_.in_qkv),
        sums_(sums == nullptr ? nullptr : sums + blockIdx.x % attention.heads * D) {}

  __device__ __forceinline__ void fetch(const Attention& attention, const T* of_y) {
    const T* qkv = static_cast<const T*>(attention.qkv) + place_.in_qkv;
    of_y_.template fetch<backward_threads>(of_y + place_.in_y, place_.width, tokens_);
    commit_copies();
    const int token = threadIdx.x, row = min(token, tokens_ - 1);
    const auto* y_row = static_cast<const T*>(attention.y) + place_.in_y + row * place_.width;
    Pack<T, 8> y[D / 8];
#pragma unroll
    for (int i = 0; i < D / 8; ++i) y[i] = reinterpret_cast<const Pack<T, 8>*>(y_row)[i];
    const float log_sum = attention.log_sums[place_.in_log_sums + row];
    queries_.template fetch<backward_threads>(qkv, 3 * place_.width, tokens_);
    keys_.template fetch<backward_threads>(qkv + place_.width, 3 * place_.width, tokens_);
    values_.template fetch<backward_threads>(qkv + 2 * place_.width, 3 * place_.width, tokens_);
    commit_copies();

    await_copies<1>();
    __syncthreads();
    const auto* lines = reinterpret_cast<const char*>(&rows_ + 1) + 3 * Matrix::bytes(tokens_);
    float mean = 0;
#pragma unroll
    for (int i = 0; i < D / 8; ++i) {
      const auto a = convert<float>(y[i]), b = load<8>(reinterpret_cast<const T*>(lines + Matrix::offset(row, 8 * i)));
#pragma unroll
      for (int j = 0; j < 8; ++j) mean += a[j] * b[j];
    }
    rows_.log_sum[token] = token < tokens_ ? log_sum : INFINITY;  // so that padding has no weight
    rows_.mean[token] = mean;
    await_copies();
    publish_shared();
    __syncthreads();
  }

  __device__ __forceinline__ void of_keys_and_values(int top) const {
    // The registers hold short chunks beside the sums and the keys, and the values too only for the smaller head.
    const HeadTile<T, D> keys(keys_, top);
    const HeadTile<T, D, D == 64> values{values_, top};
    float of_keys[D / 2]{}, of_values[D / 2]{};
    for_chunks<32>(tokens_, [&]<int Tokens>(int first) {
      float scores[Tokens / 2], of_weights[Tokens / 2];
      start_group([&] { start_scores(scores, keys, queries_, first); });
      start_group([&] { start_scores(of_weights, values, of_y_, first); });
      Weights<T, Tokens> weights, of_scores;
      await_groups<1>(scores);
#pragma unroll
      for (int i = 0; i < Tokens / 2; i += 2) {
        const auto log_sum = load<2>(rows_.log_sum + first + column_of(i));
        for (int j : {0, 1}) scores[i + j] = weight(scores[i + j], log_sum[j]);
        weights.set(i, scores[i], scores[i + 1]);
      }
      await_groups<0>(of_weights);
#pragma unroll
      for (int i = 0; i < Tokens / 2; i += 2) {
        const auto mean = load<2>(rows_.mean + first + column_of(i));
        of_scores.set(i, scores[i] * (of_weights[i] - mean[0]), scores[i + 1] * (of_weights[i + 1] - mean[1]));
      }
      start_group([&] {
        weights.start_mixing(of_values, of_y_, first);
        of_scores.start_mixing(of_keys, queries_, first);
      });
      await_groups<0>(of_keys, of_values);
    });
    finish(1, top, of_keys, score_scale<D>());
    finish(2, top, of_values, 1);
  }

  __device__ __forceinline__ void of_queries(int top) const {
    const int row = top + row_in_tile();
    const float log_sum[2]{rows_.log_sum[row], rows_.log_sum[row + 8]}, mean[2]{rows_.mean[row], rows_.mean[row + 8]};
    const HeadTile<T, D> queries(queries_, top), of_y(of_y_, top);
    float sum[D / 2]{};
    for_chunks<48>(tokens_, [&]<int Tokens>(int first) {
      float scores[Tokens / 2], of_weights[Tokens / 2];
      start_group([&] { start_scores(scores, queries, keys_, first); });
      start_group([&] { start_scores(of_weights, of_y, values_, first); });
      await_groups<1>(scores);
#pragma unroll
      for (int i = 0; i < Tokens / 2; ++i) {
        const bool padding = Tokens == token_step && first + column_of(i) >= tokens_;
        scores[i] = padding ? 0 : weight(scores[i], log_sum[half_of(i)]);
      }
      pin(scores);
      await_groups<0>(of_weights);
      const auto of_score = [&](int i) { return scores[i] * (of_weights[i] - mean[half_of(i)]); };
      Weights<T, Tokens> of_scores;
#pragma unroll
      for (int i = 0; i < Tokens / 2; i += 2) of_scores.set(i, of_score(i), of_score(i + 1));
      start_group([&] { of_scores.start_mixing(sum, keys_, first); });
    });
    await_groups<0>(sum);
    finish(0, top, sum, score_scale<D>());
  }

 private:
  /// For each query. `mean` is that of the weights' gradients, under the weights.
  struct Rows {
    float log_sum[backward_threads], mean[backward_threads];
  };

  static __device__ __forceinline__ float weight(float score, float log_sum) {
    return exp2_fast(score * (score_scale<D>() * log2_e) - log_sum);
  }

  /// `part` is 0, 1 or 2 for the queries, keys or values.
  __device__ __forceinline__ void finish(int part, int top, float (&tile)[D / 2], float scale) const {
    if (top + warp_index() % 4 * 16 >= tokens_) return;
#pragma unroll
    for (int i = 0; i < D / 2; ++i) tile[i] = top + row_in_tile() + 8 * half_of(i) < tokens_ ? tile[i] * scale : 0;
    store_tile(of_qkv_ + part * place_.width, 3 * place_.width, top, tokens_, tile);
    // The keys' bias shifts all of a query's scores alike, so its gradient is zero.
    if (sums_ == nullptr || part == 1) return;
#pragma unroll
    for (int i = 0; i < D / 2; i += 8) {
      // Lanes trade halves of what they have, until each has one column of the 16.
      const auto fold = [](float low, float high, int bit) {
        const bool upper = (threadIdx.x & bit) != 0;
        return (upper ? high : low) + __shfl_xor_sync(all_lanes, upper ? low : high, bit);
      };
      const auto both_rows = [&](int j) { return tile[i + j] + tile[i + j + 2]; };
      const float sum =
          warp_sum<32, 16>(fold(fold(both_rows(0), both_rows(1), 4), fold(both_rows(4), both_rows(5), 4), 8));
      const int lane = threadIdx.x % 32;
      if (lane < 16) atomicAdd(sums_ + part * place_.width + 2 * i + lane / 8 * 8 + lane % 4 * 2 + lane / 4 % 2, sum);
    }
  }

  int tokens_;
  HeadPlace<D> place_;
  Rows& rows_;
  Matrix queries_, keys_, values_, of_y_;
  T* of_qkv_;
  float* sums_;
};

template <class T, int D>
__global__ void __launch_bounds__(backward_threads, 1)
    attend_head_backward(Attention attention, const T* of_y, T* of_qkv, float* sums) {
  if constexpr (compiling_for_hopper) {
    extern __shared__ __align__(256) uint4 memory[];
    HeadGradients<T, D> head(attention, memory, of_qkv, sums);
    head.fetch(attention, of_y);

    // A tile of keys takes 4 products and one of queries 3. Laid end to end, each goes to the third with its middle.
    const int tiles = ceil_div(attention.tokens, tile_rows), warpgroup = warp_index() / 4;
    const auto mine = [&](int twice_middle) { return twice_middle * backward_warpgroups / (14 * tiles) == warpgroup; };
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      if (mine(8 * tile + 4)) head.of_keys_and_values(tile * tile_rows);
    }
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      if (mine(8 * tiles + 6 * tile + 3)) head.of_queries(tile * tile_rows);
    }
  }
}

}  // namespace headroom::kernels::vit
