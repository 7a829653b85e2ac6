// The causal convolution and its SiLU. A thread slides along a run of steps with a few channels.
#pragma once

#include <headroom/kernels/mamba2/launchers.hpp>
#include <headroom/kernels/mamba2/math.cuh>

namespace headroom::kernels::mamba2 {

inline constexpr int run_steps = 16, runs_per_block = 8, reach = taps - 1;

/// The channels of a thread. With more, the backward pass runs out of registers.
inline constexpr int forward_channels = 4, backward_channels = 2;

constexpr int conv_blocks_across(const Shape& shape, int channels) { return ceil_div(shape.mixed(), 32 * channels); }

/// A thread's channels and steps. Blocks are 32 x `runs_per_block`.
template <class T, class W, int count>
struct Run {
  using Channels = Pack<T, count>;

  int channel, first_step, length;
  unsigned part;
  Index first_row;
  Pack<float, taps> weight[count]{};
  Pack<float, count> bias{};

  __device__ Run(const Shape& shape, const Filter& filter) {
    const unsigned across = conv_blocks_across(shape, count), runs_per_item = ceil_div(shape.length, run_steps);
    part = blockIdx.x / across;
    channel = (blockIdx.x % across * 32 + threadIdx.x) * count;
    const unsigned run = part * runs_per_block + threadIdx.y, item = run / runs_per_item;
    first_step = run % runs_per_item * run_steps;
    first_row = Index{item} * shape.length + first_step;
    length = item < shape.items && channel < shape.mixed() ? shape.length : 0;
    if (length == 0) return;
    unrolled<count>(
        [&](int i) { weight[i] = load<taps>(static_cast<const W*>(filter.weight) + (channel + i) * taps); });
    bias = load<count>(static_cast<const W*>(filter.bias) + channel);
  }

  __device__ bool has(int step) const { return static_cast<unsigned>(first_step + step) < length; }

  /// Steps outside the item are zeros.
  template <int Steps>
  __device__ __forceinline__ void read(Channels (&to)[Steps], const T* array, int pitch, int from_step) const {
    const T* first = array + first_row * pitch + channel;
    unrolled<Steps>([&](int i) {
      using Bits = Pack<unsigned, sizeof(Channels) / 4>;  // 16-bit elements would get a register each
      Bits bits{};
      if (has(from_step + i)) bits = *reinterpret_cast<const Bits*>(first + (from_step + i) * pitch);
      to[i] = reinterpret_cast<const Channels&>(bits);
    });
  }

  __device__ __forceinline__ void write(T* array, int pitch, int step, const Pack<float, count>& values) const {
    if (has(step)) store(array + first_row * pitch + channel + step * pitch, values);
  }

  __device__ __forceinline__ Silu activation(const Channels* window, int i) const {
    float sum = bias[i];
    unrolled<taps>([&](int tap) { sum += weight[i][tap] * static_cast<float>(window[tap][i]); });
    return silu(sum);
  }
};

template <class T, class W>
__global__ __launch_bounds__(32 * runs_per_block) void conv_forward(Shape shape, Filter filter, const T* projected,
                                                                    T* mixed) {
  constexpr int count = forward_channels;
  const Run<T, W, count> run(shape, filter);
  Pack<T, count> x[reach + run_steps];
  run.read(x, projected + shape.inner(), shape.pitch(), -reach);
  unrolled<run_steps>([&](int step) {
    Pack<float, count> out;
    unrolled<count>([&](int i) { out[i] = run.activation(x + step, i).value; });
    run.write(mixed, shape.mixed(), step, out);
  });
}

template <class T, class W>
__global__ __launch_bounds__(32 * runs_per_block,
                             sizeof(T) == 2 ? 3 : 2) void conv_gradients(Shape shape, Filter filter, const T* projected,
                                                                         const T* d_mixed, T* d_projected,
                                                                         FilterParts parts) {
  constexpr int count = backward_channels;
  const Run<T, W, count> run(shape, filter);
  Pack<T, count> x[reach + run_steps + reach], d_out[run_steps + reach];
  run.read(x, projected + shape.inner(), shape.pitch(), -reach);
  run.read(d_out, d_mixed, shape.mixed(), 0);

  float d_filter[count][taps + 1]{};  // the bias is last
  float d_sum[run_steps + reach][count];
  unrolled<run_steps + reach>([&](int step) {
    unrolled<count>([&](int i) {
      const float d = d_sum[step][i] = static_cast<float>(d_out[step][i]) * run.activation(x + step, i).slope;
      if (step >= run_steps) return;  // the next run counts it
      unrolled<taps>([&](int tap) { d_filter[i][tap] += d * static_cast<float>(x[step + tap][i]); });
      d_filter[i][taps] += d;
    });
    if (step < reach) return;
    Pack<float, count> d_x{};
    unrolled<count * taps>(
        [&](int i) { d_x[i / taps] += run.weight[i / taps][i % taps] * d_sum[step - i % taps][i / taps]; });
    run.write(d_projected + shape.inner(), shape.pitch(), step - reach, d_x);
  });

  __shared__ Pack<float, count> by_run[runs_per_block][taps + 1][32];
  unrolled<taps + 1>([&](int tap) {
    Pack<float, count> own;
    unrolled<count>([&](int i) { own[i] = d_filter[i][tap]; });
    by_run[threadIdx.y][tap][threadIdx.x] = own;
  });
  __syncthreads();
  const int tap = threadIdx.y;
  if (tap > taps || run.channel >= shape.mixed()) return;
  unrolled<count>([&](int i) {
    float sum = 0;
    unrolled<runs_per_block>([&](int each) { sum += load<count>(by_run[each][tap][threadIdx.x].values)[i]; });
    const Index at = Index{run.part} * shape.mixed() + run.channel + i;
    (tap < taps ? parts.weight[at * taps + tap] : parts.bias[at]) = sum;
  });
}

}  // namespace headroom::kernels::mamba2
