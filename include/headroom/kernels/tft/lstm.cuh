// Picks an LSTM layer's kernel.
#pragma once

#include <headroom/kernels/tft/cluster_lstm.cuh>
#include <headroom/kernels/tft/resident_lstm.cuh>

namespace headroom::kernels::tft {

template <class Visitor>
void with_arithmetic(const LstmShape& shape, Visitor visitor) {
  if (shape.type == Type::f32 && !shape.tf32) return visitor.template operator()<float, false>();
  with_type(shape.type, [&]<class T>() { visitor.template operator()<T, true>(); });
}

bool lstm_fits(const Launch& on, const LstmShape& shape) {
  bool fits = false;
  with_arithmetic(shape, [&]<class T, bool Tensor>() {
    fits = forward_kernel<T, Tensor>(on, shape).fits() && backward_kernel<T, Tensor>(on, shape).fits();
  });
  return fits;
}

void lstm(const Launch& on, const Lstm& layer, const LstmForward& forward) {
  if (launch_cluster_lstm(on, layer, forward)) return;
  const LstmShape& shape = layer.shape;
  with_arithmetic(shape, [&]<class T, bool Tensor>() {
    const Index bytes = shape.items * shape.steps * shape.width * sizeof(T);
    forward_kernel<T, Tensor>(on, shape).launch(layer, forward, forward.before, bytes);
  });
}

void lstm_backward(const Launch& on, const Lstm& layer, const LstmGradients& gradients) {
  if (launch_cluster_lstm(on, layer, gradients)) return;
  const LstmShape& shape = layer.shape;
  with_arithmetic(shape, [&]<class T, bool Tensor>() {
    const Index bytes = shape.items * shape.steps * 4 * shape.width * sizeof(T);
    backward_kernel<T, Tensor>(on, shape).launch(layer, gradients, gradients.gates, bytes);
  });
}

}  // namespace headroom::kernels::tft
