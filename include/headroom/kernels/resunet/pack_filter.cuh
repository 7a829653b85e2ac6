// Lays a filter out as the left factors that `convolve_kernel` reads, in the order in which it reads them.
#pragma once

#include <headroom/kernels/resunet/scaled_half.cuh>
#include <headroom/kernels/resunet/slab.cuh>

namespace headroom::kernels::resunet {

/// A product has 64 rows. With up to 32 output channels they are two output planes, which share their input planes.
struct FilterLayout {
  int inputs[2], outputs, kernel;  // each part of a concatenation takes whole chunks
  Index input_stride, output_stride;
  Axes tap_stride;
  bool flipped;
  int pair_distance;  // between the two output planes, or 0 for one

  [[nodiscard]] __host__ __device__ int output_tiles() const { return ceil_div(outputs, 64); }
  [[nodiscard]] __host__ __device__ int first_chunks() const { return ceil_div(inputs[0], slab_channels); }
  [[nodiscard]] __host__ __device__ int chunks() const { return first_chunks() + ceil_div(inputs[1], slab_channels); }
  [[nodiscard]] __host__ __device__ int planes() const { return kernel + pair_distance; }
  [[nodiscard]] __host__ __device__ int factors_per_slab() const { return 2 * kernel * kernel; }

  /// A thread has the rows r and r + 8 of a product. They are neighbouring channels, to be stored together.
  [[nodiscard]] __device__ int output_of(int tile, int row) const {
    const int channel = row / 16 * 16 + row % 8 * 2 + row / 8 % 2;
    return pair_distance > 0 ? channel % 32 : tile * 64 + channel;
  }
  [[nodiscard]] __device__ int plane_of(int row) const { return row / 32 * pair_distance; }
};

/// 64 output rows by 16 input channels.
using FilterFactor = SharedFactor<1, 256>;
inline constexpr int factor_bytes = 2048;

/// factors: [output tile][plane][chunk][half of the chunk][row][column]. A thread writes one line of one.
template <class T, class Stored>
__global__ void __launch_bounds__(128)
    pack_filter_kernel(const Stored* filter, const float* peak, FilterLayout layout, T* factors) {
  int rest = blockIdx.x;
  const int kernel = layout.kernel, product_row = threadIdx.x / 16 * 8 + threadIdx.x % 8;
  const int column = take_axis(rest, kernel), row = take_axis(rest, kernel);
  int first_input = take_axis(rest, 2 * layout.chunks()) * 16 + threadIdx.x / 8 % 2 * 8, end = layout.inputs[0];
  if (const int second = layout.first_chunks() * slab_channels; first_input >= second) {
    first_input += layout.inputs[0] - second;
    end += layout.inputs[1];
  }
  const int plane = take_axis(rest, layout.planes()) - layout.plane_of(product_row),
            output = layout.output_of(rest, product_row);
  int tap = column * layout.tap_stride.column + row * layout.tap_stride.row + plane * layout.tap_stride.plane;
  if (layout.flipped) tap = kernel * kernel * kernel - 1 - tap;

  const float scale = 1 / unit_of(peak);
  Pack<float, 8> line;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int input = first_input + i;
    const bool used = plane >= 0 && plane < kernel && output < layout.outputs && input < end;
    line[i] = used ? scale * float(filter[output * layout.output_stride + input * layout.input_stride + tap]) : 0;
  }
  store(factors + 8 * (Index{blockIdx.x} * 128 + threadIdx.x), line);
}

template <class T>
const char* pack_filter(const Launch& on, const Filter& filter, const FilterLayout& layout, const Allocate& scratch) {
  const unsigned count =
      counted(Index{layout.output_tiles()} * layout.planes() * layout.chunks() * layout.factors_per_slab());
  void* factors = scratch(Index{count} * factor_bytes);
  with_type(filter.type, [&]<class Stored>() {
    launch(pack_filter_kernel<T, Stored>, on, {count, 128}, filter.data, filter.peak, layout, factors);
  });
  return static_cast<const char*>(factors);
}

}  // namespace headroom::kernels::resunet
