// A block as groups of threads, each on one row at a time. A thread keeps the same few columns in every row, so sums
// down the columns stay in its registers.
#pragma once

#include <headroom/kernels/tft/elements.cuh>

#include <bit>

namespace headroom::kernels::tft {

static_assert(max_width == block_threads * piece);

/// In place of an element type: any type, at a width that is no multiple of a piece.
struct Ragged;

template <class Visitor>
void with_layout(Type type, int width, Visitor visitor) {
  width % piece == 0 ? with_type(type, visitor) : visitor.template operator()<Ragged>();
}

inline int rows_at_once(int width) { return block_threads / std::bit_ceil<unsigned>(ceil_div(width, piece)); }

/// One thread's columns. Those past the row's end read columns that exist, and are left out of sums and writes.
template <class T>
class Columns {
 public:
  static constexpr bool ragged = std::is_same_v<T, Ragged>;

  __device__ explicit Columns(int width) : width_(width) {
    shift_ = 32 - __clz(ceil_div(width, piece) - 1);
    const int first = (threadIdx.x & (group() - 1)) * piece;
    count_ = max(0, min(piece, width - first));
    first_ = count_ > 0 ? first : 0;
  }

  __device__ int rows_at_once() const { return block_threads >> shift_; }
  __device__ int row_in_block() const { return threadIdx.x >> shift_; }
  __device__ bool leads() const { return (threadIdx.x & (group() - 1)) == 0; }

  template <class Element>
  __device__ Values read(const Element* row) const {
    if constexpr (ragged) {
      Values values;
#pragma unroll
      for (int i = 0; i < piece; ++i) values[i] = static_cast<float>(row[min(first_ + i, width_ - 1)]);
      return values;
    } else {
      return load<piece>(row + first_);
    }
  }
  __device__ Values read_any(const Array& array, Index row) const {
    return visit(array, [&](auto* data) { return read(data + row); });
  }
  /// Of an array of T. `row` is the index of the row's first element.
  __device__ Values read(const Array& array, Index row) const {
    if constexpr (ragged) {
      return read_any(array, row);
    } else {
      return read(static_cast<const T*>(array.data) + row);
    }
  }
  __device__ void prefetch(const Array& array, Index row) const {
    if constexpr (!ragged) kernels::prefetch(static_cast<const T*>(array.data) + row + first_);
  }

  template <class Element>
  __device__ void write(Element* row, const Values& values) const {
    if constexpr (ragged) {
#pragma unroll
      for (int i = 0; i < piece; ++i) {
        if (i < count_) row[first_ + i] = values[i];
      }
    } else if (count_ > 0) {
      store(row + first_, values);
    }
  }
  __device__ void write_any(const Array& array, Index row, const Values& values) const {
    visit(array, [&](auto* data) { write(data + row, values); });
  }
  __device__ void write(const Array& array, Index row, const Values& values) const {
    if constexpr (ragged) {
      write_any(array, row, values);
    } else {
      write(static_cast<T*>(array.data) + row, values);
    }
  }

  /// The sum of term(i) along the row. The whole block calls it.
  template <class Term>
  __device__ float row_sum(Term term) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < piece; ++i) sum += !ragged || i < count_ ? term(i) : 0;
    if (count_ == 0) sum = 0;
#pragma unroll
    for (int bit = 16; bit > 0; bit /= 2) {
      const float other = __shfl_xor_sync(all_lanes, sum, bit);
      if (bit < group()) sum += other;
    }
    return group() <= 32 ? sum : across_warps(sum, group() / 32);
  }

  /// Adds the block's sum of `values` to each column of `sums`. The whole block calls it.
  __device__ void add_columns(float* sums, const Values& values) const { add_columns(sums, values, width_); }
  __device__ void add_columns(float* sums, Values values, int columns) const {
    __shared__ Values parts[block_threads];
#pragma unroll 1
    for (int bit = group(); bit < 32; bit *= 2) {
#pragma unroll
      for (int i = 0; i < piece; ++i) values[i] += __shfl_xor_sync(all_lanes, values[i], bit);
    }
    __syncthreads();
    parts[threadIdx.x] = values;
    __syncthreads();
#pragma unroll 1
    for (int column = threadIdx.x; column < columns; column += block_threads) {
      float sum = 0;
#pragma unroll
      for (int part = 0; part < block_warps; ++part) {
        const int thread = part * max(group(), 32) + column / piece;
        if (thread < block_threads) sum += parts[thread][column % piece];
      }
      atomicAdd(sums + column, sum);
    }
  }

 private:
  __device__ int group() const { return 1 << shift_; }

  static __device__ __forceinline__ float across_warps(float part, int warps) {
    __shared__ float parts[block_warps];
    const int warp = threadIdx.x / 32;
    __syncthreads();
    if (threadIdx.x % 32 == 0) parts[warp] = part;
    __syncthreads();
    float sum = 0;
#pragma unroll 1
    for (int i = 0; i < warps; ++i) sum += parts[(warp & -warps) + i];
    return sum;
  }

  int width_, shift_, first_, count_;
};

}  // namespace headroom::kernels::tft
