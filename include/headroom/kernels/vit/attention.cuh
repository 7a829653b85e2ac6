// Attention's forward pass on Hopper. A block holds one head's keys and values, and reads them in place from qkv.
#pragma once

#include <headroom/kernels/vit/head.cuh>

namespace headroom::kernels::vit {

inline constexpr int attention_warpgroups = 2, attention_threads = attention_warpgroups * warpgroup_threads;

template <class T, int D>
__device__ __forceinline__ void load_queries(HeadTile<T, D>& to, const T* from, int pitch, int top, int tokens) {
#pragma unroll
  for (int i = 0; i < D / 2; i += 2) {
    const int row = min(top + row_in_tile() + 8 * half_of(i), tokens - 1);
    to.pairs[i / 8][i / 2 % 4] = *reinterpret_cast<const unsigned*>(from + row * pitch + column_of(i));
  }
}

template <class T, int D>
__global__ void __launch_bounds__(attention_threads, 2) attend_head(Attention attention) {
  if constexpr (compiling_for_hopper) {
    extern __shared__ __align__(256) uint4 memory[];
    using Matrix = HeadMatrix<T, D>;
    const int tokens = attention.tokens;
    const HeadPlace<D> place(attention, blockIdx.x);
    const int pitch = 3 * place.width;
    const T* qkv = static_cast<const T*>(attention.qkv) + place.in_qkv;
    const Matrix keys{shared_address(memory)}, values{keys.address + Matrix::bytes(tokens)};
    keys.template fetch<attention_threads>(qkv + place.width, pitch, tokens);
    values.template fetch<attention_threads>(qkv + 2 * place.width, pitch, tokens);
    commit_copies();
    int top = warp_index() / 4 * tile_rows;
    HeadTile<T, D> queries;
    load_queries<T, D>(queries, qkv, pitch, top, tokens);
    await_copies();
    publish_shared();
    __syncthreads();

    const float scale = score_scale<D>() * log2_e;
    while (top < tokens) {
      float y[D / 2]{}, largest[2]{-INFINITY, -INFINITY}, total[2]{};
      for_chunks(tokens, [&]<int Tokens>(int first) {
        float scores[Tokens / 2];
        start_group([&] { start_scores(scores, queries, keys, first); });
        await_groups<0>(scores, y);

        float raised[2]{-INFINITY, -INFINITY}, shrink[2];
#pragma unroll
        for (int i = 0; i < Tokens / 2; ++i) {
          if (Tokens == token_step && first + column_of(i) >= tokens) scores[i] = -INFINITY;
          raised[half_of(i)] = fmaxf(raised[half_of(i)], scores[i]);
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          for (int bit : {1, 2}) raised[half] = fmaxf(raised[half], __shfl_xor_sync(all_lanes, raised[half], bit));
          raised[half] = fmaxf(raised[half] * scale, largest[half]);
          shrink[half] = exp2_fast(largest[half] - raised[half]);
          largest[half] = raised[half];
          total[half] *= shrink[half];
        }
#pragma unroll
        for (int i = 0; i < D / 2; ++i) y[i] *= shrink[half_of(i)];
        Weights<T, Tokens> weights;
#pragma unroll
        for (int i = 0; i < Tokens / 2; i += 2) {
          const float a = exp2_fast(scores[i] * scale - largest[half_of(i)]);
          const float b = exp2_fast(scores[i + 1] * scale - largest[half_of(i)]);
          total[half_of(i)] += a + b;
          weights.set(i, a, b);
        }
        pin(y);
        start_group([&] { weights.start_mixing(y, values, first); });
        if constexpr (D > 64) await_groups<0>(y);  // the registers do not hold the next scores as well
      });
      await_groups<0>(y);

      const int next = top + attention_warpgroups * tile_rows;
      if (next < tokens) load_queries<T, D>(queries, qkv, pitch, next, tokens);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = top + row_in_tile() + 8 * half;
        const float sum = warp_sum<4>(total[half]);
        if (row < tokens && threadIdx.x % 4 == 0)
          attention.log_sums[place.in_log_sums + row] = largest[half] + __log2f(sum);
        total[half] = __fdividef(1, sum);
      }
#pragma unroll
      for (int i = 0; i < D / 2; ++i) y[i] *= total[half_of(i)];
      store_tile(static_cast<T*>(attention.y) + place.in_y, place.width, top, tokens, y);
      top = next;
    }
  }
}

}  // namespace headroom::kernels::vit
