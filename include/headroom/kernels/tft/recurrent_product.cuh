// The product inside an LSTM's step, whose input other blocks have only just written.
//
// A block keeps the weights of 16 units in shared memory. A team of four warps multiplies them with 8 items' inputs,
// a quarter of the sum each. The blocks pass those inputs through global memory that starts as all ones, a NaN that
// they never write: a word is its own flag, so a step costs one trip to the L2 cache and no fence.
#pragma once

#include <headroom/kernels/tensor_core.cuh>
#include <headroom/kernels/tft/lstm_cell.cuh>

namespace headroom::kernels::tft {

inline constexpr int team_warps = 4, team_threads = 32 * team_warps, team_items = team_threads / lstm_units;
inline constexpr unsigned unwritten = 0xffffffff;

/// A thread has one unit of one item. All the lanes call this; 16-bit neighbours go as one word.
template <class T>
__device__ __forceinline__ void publish(T* to, float value, bool live) {
  unsigned word = __float_as_uint(value);
  if constexpr (sizeof(T) == 2) {
    word = to_word<T>(value, __shfl_down_sync(all_lanes, value, 1));
    live = live && threadIdx.x % 2 == 0;
  }
  if (live) asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(min(word, unwritten - 1)) : "memory");
}

/// `Tiles` matrices of 16 rows, each `length` long. Without `Tensor`, the products are IEEE float32.
template <class T, bool Tensor, int Tiles>
class RecurrentProduct {
 public:
  using Sums = Pack<float, Tiles>;

  static constexpr int shared_bytes(int length, int teams) {
    return chunks(length) * Tiles * 2 * 32 * sizeof(Words) + teams * team_warps * sizeof(Parts);
  }

  __device__ RecurrentProduct(void* shared, int length)
      : length_(length),
        weights_(static_cast<Words*>(shared)),
        parts_(reinterpret_cast<Parts*>(weights_ + chunks(length) * Tiles * 2 * 32) + team() * team_warps) {}

  static __device__ int team() { return threadIdx.x / team_threads; }

  /// The block stores weight(tile, row, k) as the tensor cores take it. A lane reads 16 bytes of an input, and since
  /// the order of a sum is free, the weights are arranged to match.
  template <class Weight>
  __device__ void fill(Weight weight) {
#pragma unroll 4
    for (int index = threadIdx.x; index < chunks(length_) * Tiles * 2 * 32; index += blockDim.x) {
      const int lane = index % 32, half = index / 32 % 2, tile = index / 64 % Tiles, chunk = index / 64 / Tiles;
      const int first = chunk * per_chunk + lane % 4 * per_lane + half * per_lane / 2;
      Pack<T, per_lane> fragment;
#pragma unroll
      for (int i = 0; i < per_lane; ++i) {
        const int word = i / per_word, k = first + word / 2 * per_word + i % per_word;
        fragment[i] = k < length_ ? weight(tile, lane / 4 + word % 2 * 8, k) : T{};
      }
      weights_[index] = rounded(reinterpret_cast<const Words&>(fragment));
    }
    __syncthreads();
  }

  /// The sums for this thread's unit and item. Item i's input is at `inputs + i * stride`, for i below `items`.
  __device__ Sums operator()(const T* inputs, Index stride, int items) const {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % team_warps;
    const T* input = inputs + lane / 4 * stride + lane % 4 * per_lane;
    const int length = lane / 4 < items ? length_ - lane % 4 * per_lane : 0;
    float sums[4][4] = {};  // by tile, or with one tile, to shorten the chain of products
    for (int first = warp; first < chunks(length_); first += depth * team_warps) {
      Words words[depth];
      receive(words, input + first * per_chunk, length - first * per_chunk);
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        const int chunk = first + i * team_warps;
        if (chunk < chunks(length_)) accumulate(sums, i % 2, weights_ + chunk * Tiles * 2 * 32, rounded(words[i]));
      }
    }

    synchronise();  // the last step's parts have been read
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Sums part{};
#pragma unroll
      for (int j = 0; j < 4; ++j) part[j % Tiles] += sums[j][i];
      parts_[warp][lane % 4 * 2 + i % 2][lane / 4 + i / 2 * 8] = part;
    }
    synchronise();
    Sums total{};
#pragma unroll
    for (int other = 0; other < team_warps; ++other) {
      const Sums part = parts_[other][threadIdx.x % team_threads / lstm_units][threadIdx.x % lstm_units];
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile) total[tile] += part[tile];
    }
    return total;
  }

 private:
  using Words = Pack<unsigned, 4>;
  using Parts = Sums[team_items][lstm_units + 4 / Tiles];  // padded against bank conflicts

  static constexpr int per_word = 4 / sizeof(T), per_lane = 4 * per_word, per_chunk = 4 * per_lane;
  static constexpr int depth = Tiles > 1 ? 4 : 8;  // loads in flight: in 16 bits, a whole step at a width of 256

  static constexpr int chunks(int length) { return ceil_div(length, per_chunk); }

  static __device__ void synchronise() {
    asm volatile("bar.sync %0, %1;" ::"r"(team() + 1), "n"(team_threads) : "memory");
  }

  static __device__ Words rounded(Words words) {
    if constexpr (Tensor && sizeof(T) == 4) {
#pragma unroll
      for (unsigned& word : words.values) word = __float_as_uint(round_to_tf32(__uint_as_float(word)));
    }
    return words;
  }

  static __device__ void receive(Words (&words)[depth], const T* input, int length) {
    bool missing[depth];
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      words[i] = {};
      missing[i] = i * team_warps * per_chunk < length;
    }
    for (int tries = 0;; ++tries) {
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        if (!missing[i]) continue;
        asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[i][0]), "=r"(words[i][1]), "=r"(words[i][2]), "=r"(words[i][3])
                     : "l"(input + i * team_warps * per_chunk)
                     : "memory");
      }
      bool any = false;
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        missing[i] = max(max(words[i][0], words[i][1]), max(words[i][2], words[i][3])) == unwritten;
        any |= missing[i];
      }
      if (!__any_sync(all_lanes, any)) return;
      if (tries == 1 << 23) __trap();  // seconds: an error is better than a card that hangs
    }
  }

  static __device__ void accumulate(float (&sums)[4][4], int parity, const Words* weights, const Words& input) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if constexpr (Tensor) {
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
          const Words fragment = weights[(tile * 2 + half) * 32 + lane];
          multiply_add<T>(sums[Tiles > 1 ? tile : parity * 2 + half], fragment.values, input[2 * half],
                          input[2 * half + 1]);
        }
      } else {
#pragma unroll
        for (int column = 0; column < 4; ++column) {
          float x[2][2];  // by k, then by item
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const int holder = (lane % 4 * 2 + i % 2) * 4 + column;
            x[i / 2][i % 2] = __uint_as_float(__shfl_sync(all_lanes, input[2 * half + i / 2], holder));
          }
#pragma unroll
          for (int tile = 0; tile < Tiles; ++tile) {
            const Words fragment = weights[(tile * 2 + half) * 32 + lane / 4 * 4 + column];
#pragma unroll
            for (int i = 0; i < 8; ++i) {
              const int k = i / 4, row = i / 2 % 2, item = i % 2;
              sums[Tiles > 1 ? tile : parity * 2 + half][row * 2 + item] +=
                  __uint_as_float(fragment[k * 2 + row]) * x[k][item];
            }
          }
        }
      }
    }
  }

  int length_;
  Words* weights_;
  Parts* parts_;
};

}  // namespace headroom::kernels::tft
