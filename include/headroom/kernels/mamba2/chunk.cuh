// One chunk of the scan: where its tiles lie, and the arithmetic that the kernels share.
//
// With sizes s, decays d from the chunk's start, and the state S before the chunk, one head computes
//   y[i] = sum over j <= i of (c[i] . b[j]) (d[i] / d[j]) s[j] x[j]  +  d[i] c[i] S  +  skip x[i]
//   next S = d[last] S  +  sum over j of (d[last] / d[j]) s[j] b[j]' x[j]
// Step j is called the writer, and step i the reader.
#pragma once

#include <headroom/kernels/mamba2/pipeline.cuh>

namespace headroom::kernels::mamba2 {

__device__ __forceinline__ float decay_until(float log2_decay) { return exp2_fast(log2_decay); }
__device__ __forceinline__ float decay_after(const Steps& steps, float log2_decay) {
  return exp2_fast(steps.log2_decay[side - 1] - log2_decay);
}
/// It is 1, and so cannot overflow, if the reader is the earlier. Callers mask those out.
__device__ __forceinline__ float decay_between(float writer, float reader) {
  return exp2_fast(fminf(reader - writer, 0));
}
__device__ __forceinline__ float whole_decay(const Steps& steps) { return exp2_fast(steps.log2_decay[side - 1]); }

struct Band {
  int head, first_column;

  __device__ Band(const Shape& shape, int index)
      : head(shape.head_dim <= side ? index : index / shape.bands_per_head()),
        first_column((index - head * shape.bands_per_head()) * side) {}
};

/// The bands that one block works through.
struct Group {
  int first, count;

  __device__ Group(const Shape& shape, int index, int groups)
      : first(index * shape.bands() / groups), count((index + 1) * shape.bands() / groups - first) {}
};

enum class Key { b, c };
enum class Edge { before, after };

struct Chunk {
  const Shape& shape;
  unsigned item;
  int position;

  __device__ static Chunk numbered(const Shape& shape, unsigned index) {
    return {shape, index / shape.chunks_per_item(), static_cast<int>(index % shape.chunks_per_item())};
  }

  __device__ Index index() const { return Index{item} * shape.chunks_per_item() + position; }
  __device__ Index first_row() const { return Index{item} * shape.length + position * side; }
  __device__ int rows() const { return shape.length - position * side; }
  __device__ Index of_head(int head) const { return index() * shape.heads + head; }

  /// Of x, y or their gradients, which start the rows of `array`.
  template <class T>
  __device__ Window<T> values(T* array, int pitch, const Band& band) const {
    return {array + first_row() * pitch + (band.head * shape.head_dim + band.first_column), pitch, rows(),
            shape.head_dim - band.first_column};
  }

  /// Of b or c, or their gradients, which end the rows of `array`.
  template <class T>
  __device__ Window<T> keys(T* array, int pitch, Key key, int first_state) const {
    const int column = pitch - (key == Key::b ? 2 : 1) * shape.state + first_state;
    return {array + first_row() * pitch + column, pitch, rows(), shape.state - first_state};
  }

  /// It is empty at an item's two ends.
  template <class T>
  __device__ Window<T> state(T* array, Edge edge, const Band& band, int first_state) const {
    const int gaps = shape.chunks_per_item() - 1, gap = position - (edge == Edge::before);
    const Index row = ((Index{item} * gaps + gap) * shape.heads + band.head) * shape.state + first_state;
    return {array + row * shape.head_dim + band.first_column, shape.head_dim,
            gap >= 0 && gap < gaps ? shape.state - first_state : 0, shape.head_dim - band.first_column};
  }
};

template <class T, int Tiles>
__device__ __forceinline__ void fetch_keys(Tile<T> (&to)[Tiles], const Chunk& chunk, const T* mixed, Key key,
                                           int first_state) {
  unrolled<Tiles>(
      [&](int tile) { to[tile].fetch(chunk.keys(mixed, chunk.shape.mixed(), key, first_state + tile * side)); });
}

/// Scales each column, a step, by its weight in the next state.
__device__ __forceinline__ void weigh_writers(Strip& strip, const Steps& steps) {
  each_place(
      [&](Place at) { at.of(strip) *= at.of_column(steps.size) * decay_after(steps, at.of_column(steps.log2_decay)); });
}

/// `scores` is c b', so [reader, writer].
__device__ __forceinline__ void drop_later_writers(Strip& scores) {
  each_place([&](Place at) { at.of(scores) = at.column() <= at.row() ? at.of(scores) : 0; });
}

/// Turns `sum` from c S into y.
template <class P, class T>
__device__ __forceinline__ void complete_output(Strip& sum, Strip scores, const Tile<T>& x, const Steps& steps,
                                                float skip) {
  const float reader[2]{steps.log2_decay[Strip::row(0)], steps.log2_decay[Strip::row(1)]};
  const Strip direct = widen(strip_of(x));
  each_place([&](Place at) {
    at.of(sum) = at.of(sum) * decay_until(reader[at.half]) + skip * at.of(direct);
    at.of(scores) *= decay_between(at.of_column(steps.log2_decay), reader[at.half]) * at.of_column(steps.size);
  });
  add_product<P>(sum, narrow<T>(scores), x);
}

}  // namespace headroom::kernels::mamba2
