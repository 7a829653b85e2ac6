// The causal convolution and its SiLU. A block copies a span of steps to shared memory, and each thread slides along
// a run of that span with a few channels.
#pragma once

#include <headroom/kernels/mamba2/pipeline.cuh>

namespace headroom::kernels::mamba2 {

inline constexpr int reach = taps - 1;
inline constexpr int span_steps = 128, span_channels = 64, run_steps = 16, run_channels = 4;
inline constexpr int runs_across = span_channels / run_channels, runs_down = span_steps / run_steps;
inline constexpr int conv_threads = runs_across * runs_down;

using Channels = Pack<float, run_channels>;

template <class T>
struct ConvShared {
  alignas(16) T x[reach + span_steps][span_channels];
};

template <class T>
union ConvGradientsShared {
  struct {
    alignas(16) T x[reach + span_steps + reach][span_channels];
    alignas(16) T d_out[span_steps + reach][span_channels];
  } span;
  Channels d_filter[runs_down][taps + 1][runs_across];  // the bias is last
};

/// The grid is items * spans of steps * spans of channels.
class Span {
 public:
  __device__ explicit Span(const Shape& shape) : length_(shape.length) {
    const unsigned across = ceil_div(shape.mixed(), span_channels), down = ceil_div(shape.length, span_steps);
    part_ = blockIdx.x / across;
    first_channel_ = blockIdx.x % across * span_channels;
    channels_ = shape.mixed() - first_channel_;
    first_step_ = part_ % down * span_steps;
    first_row_ = Index{part_ / down} * shape.length + first_step_;
  }

  /// Of the thread's run, within the span.
  __device__ static int step() { return threadIdx.x / runs_across * run_steps; }
  __device__ static int column() { return threadIdx.x % runs_across * run_channels; }

  __device__ Index part() const { return part_; }
  __device__ int channel() const { return first_channel_ + column(); }
  __device__ bool has_channel() const { return column() < channels_; }
  __device__ int steps_left() const { return has_channel() ? length_ - first_step_ - step() : 0; }
  __device__ Index run_offset(int pitch) const { return (first_row_ + step()) * pitch + channel(); }

  /// Starts the copy. Steps outside the item are zeros.
  template <class T, int Steps>
  __device__ __forceinline__ void fetch(T (&to)[Steps][span_channels], const T* array, int pitch, int from_step) const {
    constexpr int piece = 16 / sizeof(T), across = span_channels / piece, down = conv_threads / across;
    const int row = threadIdx.x / across, column = threadIdx.x % across * piece;
    const unsigned length = column < channels_ ? length_ : 0, step = first_step_ + from_step + row;
    const T* from = array + (first_row_ + from_step + row) * pitch + first_channel_ + column;
    unrolled<ceil_div(Steps, down)>([&](int i) {
      if (row + i * down < Steps)
        copy_async(shared_address(&to[row + i * down][column]), from, step + i * down < length);
      from += down * pitch;
    });
  }

 private:
  int length_, first_channel_, channels_, first_step_;
  unsigned part_;
  Index first_row_;
};

/// A thread's filters, and the inputs under them.
struct Slider {
  Pack<float, taps> weight[run_channels]{};
  Channels bias{}, window[taps]{};

  template <class W>
  __device__ __forceinline__ void read(const Filter& filter, const Span& span) {
    if (!span.has_channel()) return;
    const W* weights = static_cast<const W*>(filter.weight) + span.channel() * taps;
    unrolled<run_channels>([&](int i) { weight[i] = load<taps>(weights + i * taps); });
    bias = load<run_channels>(static_cast<const W*>(filter.bias) + span.channel());
  }

  template <class T>
  __device__ __forceinline__ void slide(const T* row) {
    unrolled<reach>([&](int tap) { window[tap] = window[tap + 1]; });
    window[reach] = load<run_channels>(row + Span::column());
  }

  __device__ __forceinline__ Silu activation(int i) const {
    float sum = bias[i];
    unrolled<taps>([&](int tap) { sum += weight[i][tap] * window[tap][i]; });
    return silu(sum);
  }
};

template <class T, class W>
__global__ __launch_bounds__(conv_threads) void conv_forward(Shape shape, Filter filter, const T* projected, T* mixed) {
  auto& x = shared_as<ConvShared<T>>().x;
  const Span span(shape);
  span.fetch(x, projected + shape.inner(), shape.pitch(), -reach);
  Slider slider;
  slider.read<W>(filter, span);
  await_block_copies();
  if (span.steps_left() <= 0) return;

  T* out = mixed + span.run_offset(shape.mixed());
  unrolled<reach>([&](int step) { slider.slide(x[Span::step() + step]); });
#pragma unroll taps
  for (int step = 0; step < run_steps; ++step, out += shape.mixed()) {
    slider.slide(x[Span::step() + reach + step]);
    Channels values;
    unrolled<run_channels>([&](int i) { values[i] = slider.activation(i).value; });
    if (step < span.steps_left()) store(out, values);
  }
}

template <class T, class W>
__global__ __launch_bounds__(conv_threads, 5) void conv_gradients(Shape shape, Filter filter, const T* projected,
                                                                  const T* d_mixed, T* d_projected, FilterParts parts) {
  auto& shared = shared_as<ConvGradientsShared<T>>();
  const Span span(shape);
  span.fetch(shared.span.x, projected + shape.inner(), shape.pitch(), -reach);
  span.fetch(shared.span.d_out, d_mixed, shape.mixed(), 0);
  Slider slider;
  slider.read<W>(filter, span);
  await_block_copies();

  // An input's gradient needs those of the sums up to `reach` steps later. So the slider runs that far ahead, and
  // leaves the filter's gradient in those last steps to the next run.
  Channels d_filter[taps + 1]{}, d_sum[taps]{};
  const auto advance = [&](int step, bool counts) {
    slider.slide(shared.span.x[Span::step() + reach + step]);
    const Channels d_out = load<run_channels>(shared.span.d_out[Span::step() + step] + Span::column());
    unrolled<reach>([&](int tap) { d_sum[tap] = d_sum[tap + 1]; });
    unrolled<run_channels>([&](int i) {
      const float d = d_sum[reach][i] = d_out[i] * slider.activation(i).slope;
      if (!counts) return;
      unrolled<taps>([&](int tap) { d_filter[tap][i] += d * slider.window[tap][i]; });
      d_filter[taps][i] += d;
    });
  };
  if (span.steps_left() > 0) {
    unrolled<reach>([&](int step) { slider.slide(shared.span.x[Span::step() + step]); });
    unrolled<reach>([&](int step) { advance(step, true); });
    T* out = d_projected + shape.inner() + span.run_offset(shape.pitch());
#pragma unroll taps
    for (int step = 0; step < run_steps; ++step, out += shape.pitch()) {
      advance(step + reach, step + reach < run_steps);
      Channels d_x{};
      unrolled<run_channels>(
          [&](int i) { unrolled<taps>([&](int tap) { d_x[i] += slider.weight[i][tap] * d_sum[reach - tap][i]; }); });
      if (step < span.steps_left()) store(out, d_x);
    }
  }

  const int down = threadIdx.x / runs_across, across = threadIdx.x % runs_across;
  __syncthreads();
  unrolled<taps + 1>([&](int tap) { shared.d_filter[down][tap][across] = d_filter[tap]; });
  __syncthreads();
  const int tap = down;
  if (tap > taps || !span.has_channel()) return;
  Channels sum{};
  unrolled<runs_down>([&](int run) {
    const Channels part = shared.d_filter[run][tap][across];
    unrolled<run_channels>([&](int i) { sum[i] += part[i]; });
  });
  const Index at = span.part() * shape.mixed() + span.channel();
  unrolled<run_channels>(
      [&](int i) { (tap < taps ? parts.weight[(at + i) * taps + tap] : parts.bias[at + i]) = sum[i]; });
}

}  // namespace headroom::kernels::mamba2
