// The ResUNet kernels. A volume is [items, x, y, z, channels], with its channels padded by zeros to a multiple of 8.
#pragma once

#include <headroom/kernels/launch.hpp>

#include <array>

namespace headroom::kernels::resunet {

using Grid = std::array<int, 3>;

inline constexpr int channel_group = 8;
inline constexpr int widest_kernel = 7;

/// A convolution with an odd, cubic kernel, padded by half of it.
struct Convolution {
  Index items;
  Grid grid;  // of the input
  int inputs, outputs, kernel;
  int stride;     // 1 or 2
  bool periodic;  // or else padded with zeros
  Type type;      // of the volumes that it writes. For f32, those that it reads come from `to_scaled_half`
};

/// A 16-bit volume. One that stands for float32 has the `peak` by which it was scaled.
struct Operand {
  const void* data;
  const float* peak;
};

/// [outputs, inputs, kernel, kernel, kernel], contiguous but for the stride between outputs.
struct Filter {
  void* data;
  Type type;
  Index output_stride;
  const float* peak;  // for an f32 convolution
};

struct Destination {
  void* data;
  bool adds;          // to what `data` holds; then it takes no moments
  const float* bias;  // may be null
  double* moments;    // may be null; [items, channels, 2] gains the sum of the values and of their squares
};

/// A concatenation along the channels, read from its parts, which share one peak.
struct Joined {
  Operand first;
  int first_channels;
  const void* second;  // null if the first has all
};

void convolve(const Launch& on, const Convolution& problem, Joined input, Filter filter, Destination output,
              const Allocate& scratch);
void input_gradient(const Launch& on, const Convolution& problem, Operand output_gradient, Filter filter,
                    Destination gradient, const Allocate& scratch);
void filter_gradient(const Launch& on, const Convolution& problem, Operand output_gradient, Operand input,
                     Filter gradient, const Allocate& scratch);

/// Raises `peak` to the largest magnitude among `values`.
void find_peak(const Launch& on, const float* values, Index count, float* peak);
/// Rounds a volume to the 11 significant bits of TF32, as float16 times the power of two that suits its peak.
void to_scaled_half(const Launch& on, const float* values, Index count, const float* peak, void* halves);

/// prelu(instance_norm(input) + skip)
struct NormAct {
  Index items, voxels;
  int channels;
  Type type;
  const void *input, *skip;  // `skip` may be null
  const double* moments;
  const float* slope;
};

struct NormActGradients {
  const void* output;
  void *input, *skip;  // each may overwrite its value
  double* sums;        // [3, items, channels], zero on entry: of skip's gradient, that times the norm, and the slope's
};

void norm_act(const Launch& on, const NormAct& problem, void* output);
void norm_act_backward(const Launch& on, const NormAct& problem, const NormActGradients& gradients);

/// Trilinear doubling that wraps around. A side of `fine` may be one short of double.
struct Upsampling {
  Index items;
  Grid coarse, fine;
  int channels;
  Type type;
};

void upsample(const Launch& on, const Upsampling& problem, const void* coarse, void* fine);
void upsample_backward(const Launch& on, const Upsampling& problem, const void* fine, void* coarse);

}  // namespace headroom::kernels::resunet
