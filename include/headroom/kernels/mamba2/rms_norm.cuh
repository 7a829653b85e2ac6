// What the two norms share. A thread keeps the same N columns through all of its rows; blocks are (columns, rows).
#pragma once

#include <headroom/kernels/mamba2/launchers.hpp>
#include <headroom/kernels/mamba2/math.cuh>

namespace headroom::kernels::mamba2 {

inline constexpr int norm_threads = 1024;

template <int N, class W>
class RmsNorm {
 public:
  using Values = Pack<float, N>;

  __device__ explicit RmsNorm(const Norm& norm)
      : rows_(norm.rows), width_(norm.width), row_(blockIdx.x * blockDim.y + threadIdx.y) {
    if (column() < width_) weight_ = load<N>(static_cast<const W*>(norm.weight) + column());
  }

  /// The same for the whole block, which meets in each row's sums.
  __device__ bool has_rows() const { return row_ - static_cast<int>(threadIdx.y) < rows_; }
  __device__ void next_row() { row_ += stride(); }

  /// Zeros outside the array. It also calls the next row into the cache.
  template <class T>
  __device__ __forceinline__ Values read(const T* array, int pitch) const {
    Pack<T, N> stored{};
    if (inside(row_)) stored = *reinterpret_cast<const Pack<T, N>*>(array + offset(row_, pitch));
    if (inside(row_ + stride())) prefetch(array + offset(row_ + stride(), pitch));
    return convert<float>(stored);
  }

  template <class T>
  __device__ __forceinline__ void write(T* array, int pitch, const Values& values) const {
    if (inside(row_)) store(array + offset(row_, pitch), values);
  }

  __device__ __forceinline__ Values forward(const Values& x) {
    float square = 0;
    unrolled<N>([&](int i) { square += x[i] * x[i]; });
    return scaled(x, inverse_rms(means<1>({square})[0]));
  }

  __device__ void begin_backward() const {
    unrolled<N>([](int i) { d_weight(i, thread()) = 0; });
  }

  /// Turns the gradient of the output into that of `x`, and returns the output.
  __device__ __forceinline__ Values backward(const Values& x, Values& gradient) {
    Pack<float, 2> sums{};
    unrolled<N>([&](int i) {
      sums[0] += x[i] * x[i];
      sums[1] += x[i] * weight_[i] * gradient[i];
    });
    sums = means(sums);
    const float scale = inverse_rms(sums[0]), along = sums[1] * scale * scale;
    unrolled<N>([&](int i) {
      d_weight(i, thread()) += gradient[i] * x[i] * scale;
      gradient[i] = (gradient[i] * weight_[i] - x[i] * along) * scale;
    });
    return scaled(x, scale);
  }

  /// A row for each block.
  __device__ __forceinline__ void write_weight_parts(float* parts) const {
    __syncthreads();
    for (int at = thread(); at < width_; at += blockDim.x * blockDim.y) {
      float sum = 0;
      for (int row = 0; row < blockDim.y; ++row) sum += d_weight(at % N, row * blockDim.x + at / N);
      parts[blockIdx.x * width_ + at] = sum;
    }
  }

 private:
  __device__ static float& d_weight(int i, int thread) {
    __shared__ float sums[N][norm_threads + 32 / N];  // a block of this size has too few registers for them
    return sums[i][thread];
  }

  __device__ static int thread() { return threadIdx.y * blockDim.x + threadIdx.x; }
  __device__ static int column() { return threadIdx.x * N; }
  __device__ static int stride() { return gridDim.x * blockDim.y; }
  __device__ static float inverse_rms(float mean_square) { return rsqrtf(mean_square + norm_epsilon); }
  __device__ static Index offset(int row, int pitch) { return Index{row} * pitch + column(); }
  __device__ bool inside(int row) const { return row < rows_ && column() < width_; }

  __device__ __forceinline__ Values scaled(Values x, float scale) const {
    unrolled<N>([&](int i) { x[i] *= scale * weight_[i]; });
    return x;
  }

  template <int Count>
  __device__ __forceinline__ Pack<float, Count> means(Pack<float, Count> sums) {
    __shared__ Pack<float, Count> by_warp[2][norm_threads / 32];  // two, so that one barrier a row is enough
    unrolled<Count>([&](int i) { sums[i] = warp_sum(sums[i]); });
    if (const int warps = blockDim.x / 32; warps > 1) {
      Pack<float, Count>* of_row = by_warp[turn_ ^= 1] + threadIdx.y * warps;
      if (threadIdx.x % 32 == 0) of_row[threadIdx.x / 32] = sums;
      __syncthreads();
      sums = {};
#pragma unroll 2
      for (int warp = 0; warp < warps; ++warp)
        unrolled<Count>([&](int i) { sums[i] += load<Count>(of_row[warp].values)[i]; });
    }
    unrolled<Count>([&](int i) { sums[i] *= share_; });
    return sums;
  }

  int rows_, width_, row_;
  float share_ = 1.0F / width_;
  int turn_ = 0;
  Values weight_{};
};

}  // namespace headroom::kernels::mamba2
