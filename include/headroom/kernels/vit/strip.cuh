// How the kernels between the products walk a matrix. A block takes a strip of rows, a group of them at a time, and a
// thread takes 8 columns. So a thread sums its columns by itself, and transposes FP8 bytes in its registers.
#pragma once

#include <headroom/kernels/device.cuh>
#include <headroom/kernels/vit/launchers.hpp>

#include <cuda_fp8.h>

namespace headroom::kernels::vit {

inline constexpr int group_rows = 4, strip_groups = strip_rows / group_rows;
using Values = Pack<float, 8>;

template <class T>
struct Group {
  static constexpr int words = 2 * sizeof(T);
  Pack<unsigned, words> rows[group_rows];

  __device__ __forceinline__ Values operator[](int row) const {
    Values values;
    if constexpr (std::is_same_v<T, Bf16>) {
#pragma unroll
      for (int i = 0; i < 8; ++i)
        values[i] = __uint_as_float(i % 2 == 0 ? rows[row][i / 2] << 16 : rows[row][i / 2] & 0xffff0000);
    } else {
      values = convert<float>(reinterpret_cast<const Pack<T, 8>&>(rows[row]));
    }
    return values;
  }

  /// Keeps the compiler from holding on to the floats that it has made of these, which take twice the registers.
  __device__ __forceinline__ void forget_floats() {
#pragma unroll
    for (int i = 0; i < group_rows * words; ++i)
      asm volatile("prmt.b32 %0, %0, %0, 0x7610;" : "+r"(rows[i / words][i % words]));
  }
};

/// This thread's part of the matrix.
struct Strip {
  Shape shape;
  Index top = Index{blockIdx.x} * strip_rows;
  int column = (blockIdx.y * blockDim.x + threadIdx.x) * 8;
  int height = static_cast<int>(min(Index{strip_rows}, shape.rows - top));
  Index corner = top * shape.columns + column;

  [[nodiscard]] __device__ bool has(int row) const { return row < height && column < shape.columns; }
  [[nodiscard]] __device__ Index offset(int row) const { return corner + row * shape.columns; }

  /// Zeros outside the matrix, and for a null one.
  template <class T>
  [[nodiscard]] __device__ Group<T> read(const void* matrix, int group) const {
    Group<T> values;
#pragma unroll
    for (int i = 0; i < group_rows; ++i) {
      const int row = group * group_rows + i;
      const auto* from = reinterpret_cast<const uint4*>(static_cast<const T*>(matrix) + offset(row));
#pragma unroll
      for (int part = 0; part < sizeof(T) / 2; ++part) {
        reinterpret_cast<uint4*>(&values.rows[i])[part] = matrix != nullptr && has(row) ? from[part] : uint4{};
      }
    }
    return values;
  }

  /// Nothing outside the matrix, or for a null one.
  template <class T>
  __device__ void write(T* matrix, int group, const Group<T>& values) const {
#pragma unroll
    for (int i = 0; i < group_rows; ++i) {
      const int row = group * group_rows + i;
      if (matrix != nullptr && has(row))
        *reinterpret_cast<Pack<unsigned, Group<T>::words>*>(matrix + offset(row)) = values.rows[i];
    }
  }

  template <class T>
  [[nodiscard]] __device__ auto reader(const void* matrix) const {
    return [this, matrix](int group) { return read<T>(matrix, group); };
  }

  template <class T>
  [[nodiscard]] __device__ Values parameter(const void* vector) const {
    return has(0) ? load<8>(static_cast<const T*>(vector) + column) : Values{};
  }

  __device__ void add_to(float* sums, const Values& values) const {
    if (sums == nullptr || !has(0)) return;
#if __CUDA_ARCH__ >= 900
    for (int i = 0; i < 8; i += 4) {
      atomicAdd(reinterpret_cast<float4*>(sums + column + i), reinterpret_cast<const float4&>(values[i]));
    }
#else
    for (int i = 0; i < 8; ++i) atomicAdd(sums + column + i, values[i]);
#endif
  }
};

/// Of shared memory, in which a Writer gathers whole sectors of `by_columns`. The 4 spare a bank conflict.
constexpr int stash_words(int threads) { return strip_groups * (threads * 8 + 4); }

/// Fills a Factor. All threads put each row of the strip in order, and then finish.
template <class T, bool Fp8, __nv_fp8_interpretation_t Format>
class Writer {
 public:
  __device__ Writer(const Strip& strip, const Factor& to, bool second_stash = false) : strip_(strip), to_(to) {
    if constexpr (Fp8) {
      extern __shared__ uint4 stashes[];
      stash_ = reinterpret_cast<unsigned*>(stashes) + (second_stash ? stash_words(blockDim.x) : 0);
      if (to.scale != nullptr) inverse_ = 1 / *to.scale;
    }
  }

  [[nodiscard]] __device__ bool wanted() const {
    return to_.plain != nullptr || (Fp8 && (to_.scale != nullptr || to_.maximum != nullptr));
  }

  __device__ __forceinline__ void put(int group, int i, const Values& values) {
    const int row = group * group_rows + i;
    const bool inside = strip_.has(row);
    if (inside && to_.plain != nullptr) store(static_cast<T*>(to_.plain) + strip_.offset(row), values);
    if constexpr (Fp8) {
      bytes_[i] = inside ? uint2{round(values, 0), round(values, 4)} : uint2{};
      if (inside && to_.by_rows != nullptr) *reinterpret_cast<uint2*>(to_.by_rows + strip_.offset(row)) = bytes_[i];
      if (i < group_rows - 1 || to_.by_columns == nullptr) return;
      auto* slot = reinterpret_cast<uint4*>(stash_ + group * pitch() + threadIdx.x * 8);
      slot[0] = transpose(bytes_[0].x, bytes_[1].x, bytes_[2].x, bytes_[3].x);
      slot[1] = transpose(bytes_[0].y, bytes_[1].y, bytes_[2].y, bytes_[3].y);
    }
  }

  __device__ void finish() const {
    if constexpr (Fp8) {
      if (to_.by_columns != nullptr) write_columns();
      if (to_.maximum == nullptr) return;
      // Magnitudes sort as their bits do. Few warps raise the maximum, so most need no atomic.
      const unsigned bits = __reduce_max_sync(all_lanes, __float_as_uint(largest_));
      auto* maximum = reinterpret_cast<unsigned*>(to_.maximum);
      if (threadIdx.x % 32 == 0 && bits > __ldcg(maximum)) atomicMax(maximum, bits);
    }
  }

 private:
  static __device__ int pitch() { return stash_words(blockDim.x) / strip_groups; }

  __device__ __forceinline__ unsigned round(const Values& values, int first) {
    unsigned word = 0;
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const float a = values[first + i], b = values[first + i + 1];
      largest_ = fmaxf(largest_, fmaxf(fabsf(a), fabsf(b)));
      word |= unsigned{__nv_cvt_float2_to_fp8x2({a * inverse_, b * inverse_}, __NV_SATFINITE, Format)} << 8 * i;
    }
    return word;
  }

  /// Of 4 x 4 bytes.
  static __device__ uint4 transpose(unsigned a, unsigned b, unsigned c, unsigned d) {
    const unsigned ab_low = __byte_perm(a, b, 0x5140), ab_high = __byte_perm(a, b, 0x7362);
    const unsigned cd_low = __byte_perm(c, d, 0x5140), cd_high = __byte_perm(c, d, 0x7362);
    return {__byte_perm(ab_low, cd_low, 0x5410), __byte_perm(ab_low, cd_low, 0x7632),
            __byte_perm(ab_high, cd_high, 0x5410), __byte_perm(ab_high, cd_high, 0x7632)};
  }

  /// A warp writes its own columns, two lanes to each.
  __device__ void write_columns() const {
    __syncwarp();
    const int half = threadIdx.x % 2, first = threadIdx.x / 32 * 256 + threadIdx.x % 32 / 2;
    const Index padded_rows = Index{gridDim.x} * strip_rows;
#pragma unroll 4
    for (int local = first; local < first + 256; local += 16) {
      const int column = blockIdx.y * blockDim.x * 8 + local;
      if (column >= strip_.shape.columns) break;
      const unsigned* from = stash_ + 4 * half * pitch() + local;
      *reinterpret_cast<uint4*>(to_.by_columns + column * padded_rows + strip_.top + 16 * half) = {
          from[0], from[pitch()], from[2 * pitch()], from[3 * pitch()]};
    }
  }

  const Strip& strip_;
  const Factor& to_;
  unsigned* stash_ = nullptr;
  float inverse_ = 1, largest_ = 0;
  uint2 bytes_[group_rows];
};

template <class T, bool Fp8>
using ValueWriter = Writer<T, Fp8, __NV_E4M3>;
template <class T, bool Fp8>
using GradientWriter = Writer<T, Fp8, __NV_E5M2>;

}  // namespace headroom::kernels::vit
