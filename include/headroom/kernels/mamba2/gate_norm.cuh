// The norm of the scan's output times the SiLU of the gate.
#pragma once

#include <headroom/kernels/mamba2/rms_norm.cuh>

namespace headroom::kernels::mamba2 {

inline constexpr int gate_columns = 8;
static_assert(gate_columns * norm_threads == 2 * max_d_model);

/// `pitch` is that of the projected rows, which start with the gate.
template <class T, class W>
__global__ __launch_bounds__(norm_threads) void gate_norm_forward(Norm shape, int pitch, const T* projected, const T* y,
                                                                  T* normed) {
  for (RmsNorm<gate_columns, W> norm(shape); norm.has_rows(); norm.next_row()) {
    auto gated = norm.read(y, shape.width);
    const auto gate = norm.read(projected, pitch);
    unrolled<gate_columns>([&](int i) { gated[i] *= silu(gate[i]).value; });
    norm.write(normed, shape.width, norm.forward(gated));
  }
}

template <class T, class W>
__global__ __launch_bounds__(norm_threads) void gate_norm_gradients(Norm shape, int pitch, const T* projected,
                                                                    const T* y, T* gradient, T* normed, T* d_projected,
                                                                    float* weight_parts) {
  RmsNorm<gate_columns, W> norm(shape);
  for (norm.begin_backward(); norm.has_rows(); norm.next_row()) {
    auto gated = norm.read(y, shape.width), d_gate = norm.read(projected, pitch), d = norm.read(gradient, shape.width);
    Pack<float, gate_columns> d_y;
    unrolled<gate_columns>([&](int i) {
      const Silu gate = silu(d_gate[i]);
      d_y[i] = gate.value;
      d_gate[i] = gate.slope * gated[i];
      gated[i] *= gate.value;
    });
    norm.write(normed, shape.width, norm.backward(gated, d));
    unrolled<gate_columns>([&](int i) {
      d_y[i] *= d[i];
      d_gate[i] *= d[i];
    });
    norm.write(gradient, shape.width, d_y);
    norm.write(d_projected, pitch, d_gate);
  }
  norm.write_weight_parts(weight_parts);
}

}  // namespace headroom::kernels::mamba2
