// A gated linear unit, a skip and a layer norm in one pass, and the blend of several networks' results.
#pragma once

#include <headroom/kernels/tft/rows.cuh>

namespace headroom::kernels::tft {

inline constexpr float norm_epsilon = 1e-5F;

/// A thread's part of what one network's norm takes in one row.
template <class T, bool Blends>
struct NormInput {
  __device__ NormInput(const GatedNorm& n, const Columns<T>& columns, Index network, Index row)
      : gates_at((network * n.rows + row) * 2 * n.width),
        x(Blends ? n.x[row * n.networks + network] : 1),
        share(Blends ? n.shares[row * n.networks + network] : 1) {
    const Index vector = network * n.width;
    linear = columns.read(n.gates, gates_at);
    gate = columns.read(n.gates, gates_at + n.width);
    const Values linear_bias = columns.read(n.gate_bias + 2 * vector);
    const Values gate_bias = columns.read(n.gate_bias + 2 * vector + n.width);
    const Values shift = Blends || n.shift != nullptr ? columns.read(n.shift + vector) : Values{};
    const Values skip = Blends ? columns.read(n.scale + vector) : columns.read_any(n.skip, row * n.width);
#pragma unroll
    for (int i = 0; i < piece; ++i) {
      linear[i] += linear_bias[i];
      gate[i] = sigmoid(gate[i] + gate_bias[i]);
      sum[i] = linear[i] * gate[i] + (x * skip[i] + shift[i]);
    }
  }

  Index gates_at;
  float x, share;
  Values linear, gate, sum;
};

template <class T, bool Blends>
__global__ void __launch_bounds__(block_threads, Columns<T>::ragged ? 1 : 3)
    gated_norm_kernel(const GatedNorm n, const Array out) {
  const Columns<T> columns(n.width);
  const unsigned apart = Blends ? 1 : n.networks;  // how many blocks take the same rows
  const Index wanted = Index{blockIdx.x / apart} * columns.rows_at_once() + columns.row_in_block();
  const Index row = min(wanted, n.rows - 1);
  const int first = blockIdx.x % apart, end = Blends ? n.networks : first + 1;
  const float per_column = 1.F / n.width;
  Values result{};
  for (Index network = first; network < end; ++network) {
    NormInput<T, Blends> in(n, columns, network, row);
    if (network + 1 < end) {
      columns.prefetch(n.gates, in.gates_at + n.rows * 2 * n.width);
      columns.prefetch(n.gates, in.gates_at + n.rows * 2 * n.width + n.width);
    }
    const Values gain = columns.read(n.gain + network * n.width), bias = columns.read(n.bias + network * n.width);
    const float mean = columns.row_sum([&](int i) { return in.sum[i]; }) * per_column;
    const float squares = columns.row_sum([&](int i) { return (in.sum[i] - mean) * (in.sum[i] - mean); });
    const float inverse = rsqrtf(squares * per_column + norm_epsilon);
    if (row == wanted && columns.leads())
      store(n.moments + (network * n.rows + row) * 2, Pack<float, 2>{mean, inverse});
#pragma unroll
    for (int i = 0; i < piece; ++i) result[i] += in.share * ((in.sum[i] - mean) * inverse * gain[i] + bias[i]);
  }
  if (row == wanted) columns.write_any(out, (first * n.rows + row) * n.width, result);
}

/// A block stays with one network.
template <class T, bool Blends>
__global__ void __launch_bounds__(block_threads, Columns<T>::ragged ? 1 : 2)
    gated_norm_backward_kernel(const GatedNorm n, const GatedNormGradients d) {
  const Columns<T> columns(n.width);
  const Index network = blockIdx.x % n.networks, vector = network * n.width;
  const Index stride = gridDim.x / n.networks * columns.rows_at_once();
  const float per_column = 1.F / n.width;
  Values linear_sum{}, gate_sum{}, gain_sum{}, bias_sum{}, shift_sum{}, scale_sum{};
  for (Index first = blockIdx.x / n.networks * columns.rows_at_once(); first < n.rows; first += stride) {
    const bool live = first + columns.row_in_block() < n.rows;  // the other groups only keep the barriers company
    const Index row = live ? first + columns.row_in_block() : n.rows - 1, own_row = network * n.rows + row;
    if (row + stride < n.rows) {
      columns.prefetch(n.gates, (own_row + stride) * 2 * n.width);
      columns.prefetch(n.gates, (own_row + stride) * 2 * n.width + n.width);
    }
    const auto moments = load<2>(n.moments + own_row * 2);
    Values gradient = columns.read_any(d.out, (Blends ? row : own_row) * n.width);
    NormInput<T, Blends> in(n, columns, network, row);
    const Values gain = columns.read(n.gain + vector);
    Values& normal = in.sum;
#pragma unroll
    for (int i = 0; i < piece; ++i) normal[i] = (normal[i] - moments[0]) * moments[1];
    const float along = columns.row_sum([&](int i) { return gradient[i] * gain[i] * normal[i]; });
    const float total = columns.row_sum([&](int i) { return gradient[i] * gain[i]; });
    if constexpr (Blends) {
      const Values bias = columns.read(n.bias + vector);
      const float by_bias = columns.row_sum([&](int i) { return gradient[i] * bias[i]; });
      if (live && columns.leads()) d.shares[row * n.networks + network] = along + by_bias;
    }
    if (!live) continue;

#pragma unroll
    for (int i = 0; i < piece; ++i) {
      const float own = gradient[i] * in.share;
      gain_sum[i] += own * normal[i];
      bias_sum[i] += own;
      gradient[i] =
          (gradient[i] * gain[i] - total * per_column - normal[i] * (along * per_column)) * (moments[1] * in.share);
      shift_sum[i] += gradient[i];
      scale_sum[i] += gradient[i] * in.x;
      const float of_linear = gradient[i] * in.gate[i];
      in.gate[i] = of_linear * in.linear[i] * (1 - in.gate[i]);
      in.linear[i] = of_linear;
      linear_sum[i] += in.linear[i];
      gate_sum[i] += in.gate[i];
    }
    columns.write(n.gates, in.gates_at, in.linear);
    columns.write(n.gates, in.gates_at + n.width, in.gate);
    if constexpr (!Blends) columns.write_any(d.skip, own_row * n.width, gradient);
  }
  columns.add_columns(d.gate_bias_sum + 2 * vector, linear_sum);
  columns.add_columns(d.gate_bias_sum + 2 * vector + n.width, gate_sum);
  columns.add_columns(d.gain_sum + vector, gain_sum);
  columns.add_columns(d.bias_sum + vector, bias_sum);
  if (d.shift_sum != nullptr) columns.add_columns(d.shift_sum + vector, shift_sum);
  if constexpr (Blends) columns.add_columns(d.scale_sum + vector, scale_sum);
}

void gated_norm(const Launch& on, const GatedNorm& n, Array out) {
  const bool blends = n.x != nullptr;
  const unsigned blocks = ceil_div(n.rows, rows_at_once(n.width)) * (blends ? 1 : n.networks);
  with_layout(n.gates.type, n.width, [&]<class T>() {
    launch(blends ? gated_norm_kernel<T, true> : gated_norm_kernel<T, false>, on, {blocks, block_threads}, n, out);
  });
}

void gated_norm_backward(const Launch& on, const GatedNorm& n, const GatedNormGradients& gradients) {
  const unsigned chunks =
      std::clamp<Index>(2 * on.multiprocessors / n.networks, 1, ceil_div(n.rows, rows_at_once(n.width)));
  with_layout(n.gates.type, n.width, [&]<class T>() {
    launch(n.x != nullptr ? gated_norm_backward_kernel<T, true> : gated_norm_backward_kernel<T, false>, on,
           {chunks * n.networks, block_threads}, n, gradients);
  });
}

}  // namespace headroom::kernels::tft
