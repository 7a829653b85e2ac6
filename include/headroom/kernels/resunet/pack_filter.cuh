// Lays a filter out as the left factors that `convolve_kernel` reads, in the order in which it reads them.
#pragma once

#include <headroom/kernels/resunet/scaled_half.cuh>
#include <headroom/kernels/resunet/slab.cuh>

namespace headroom::kernels::resunet {

/// A product has 64 rows. With up to 32 output channels they are two output planes, which share their input planes.
struct FilterLayout {
  int inputs, outputs, kernel;
  Index input_stride, output_stride;
  Axes tap_stride;
  bool flipped;
  int pair_distance;  // between the two output planes, or 0 for one

  [[nodiscard]] __host__ __device__ int output_tiles() const { return ceil_div(outputs, 64); }
  [[nodiscard]] __host__ __device__ int chunks() const { return ceil_div(inputs, slab_channels); }
  [[nodiscard]] __host__ __device__ int planes() const { return kernel + pair_distance; }
  /// Each is 64 x 16, as 16 bytes for each thread of a warpgroup.
  [[nodiscard]] __host__ __device__ int factors_per_tile() const { return planes() * chunks() * 2 * kernel * kernel; }

  /// A thread's two rows of a product are this channel and the next, so that it can store them together.
  [[nodiscard]] __device__ int output_of(int tile, int thread) const {
    const int row = thread / 32 * 16 + thread % 32 / 4 * 2;
    return pair_distance > 0 ? row % 32 : tile * 64 + row;
  }
  [[nodiscard]] __device__ int plane_of(int thread) const { return thread / 64 * pair_distance; }
};

/// factors: [output tile][plane][chunk][row][half of the chunk][column][thread]
template <class T, class Stored>
__global__ void __launch_bounds__(128)
    pack_filter_kernel(const Stored* filter, const float* peak, FilterLayout layout, T* factors) {
  int rest = blockIdx.x;
  const auto take = [&](int count) {
    const int index = rest % count;
    rest /= count;
    return index;
  };
  const int kernel = layout.kernel;
  const int column = take(kernel), half = take(2), row = take(kernel), chunk = take(layout.chunks());
  const int plane = take(layout.planes()) - layout.plane_of(threadIdx.x);
  int tap = column * layout.tap_stride.column + row * layout.tap_stride.row + plane * layout.tap_stride.plane;
  if (layout.flipped) tap = kernel * kernel * kernel - 1 - tap;

  const float scale = 1 / unit_of(peak);
  Pack<float, 8> fragment;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int output = layout.output_of(rest, threadIdx.x) + i / 2 % 2;
    const int input = chunk * slab_channels + half * 16 + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
    const bool used = plane >= 0 && plane < kernel && output < layout.outputs && input < layout.inputs;
    fragment[i] = used ? scale * float(filter[output * layout.output_stride + input * layout.input_stride + tap]) : 0;
  }
  store(factors + 8 * (Index{blockIdx.x} * 128 + threadIdx.x), fragment);
}

template <class T>
const uint4* pack_filter(const Launch& on, const Filter& filter, const FilterLayout& layout, const Scratch& scratch) {
  const unsigned count = counted(Index{layout.output_tiles()} * layout.factors_per_tile());
  void* factors = scratch((Index{count} + layout.kernel) * 128 * sizeof(uint4));  // the reader runs one row ahead
  with_type(filter.type, [&]<class Stored>() {
    launch(pack_filter_kernel<T, Stored>, on, {count, 128}, filter.data, filter.peak, layout, factors);
  });
  return static_cast<const uint4*>(factors);
}

}  // namespace headroom::kernels::resunet
