// The inputs of all steps go through one product, and a resident kernel does the rest. Sums and the cell are float32.
#pragma once

#include <headroom/ops/tft_operands.hpp>
#include <headroom/ops/tuned/tft/pass.hpp>
#include <headroom/precision/scope.hpp>

namespace headroom::ops::tft {

/// cuDNN's switch lets an LSTM use TF32, but cuDNN's narrow ones are more exact than that, and ours must be too.
inline bool follows_cudnn(std::int64_t width) { return width > 128; }

inline device::LstmShape lstm_shape(const Tensor& x, std::int64_t width, c10::ScalarType type) {
  return {x.size(0), x.size(1), static_cast<int>(kernels::round_up(width, device::lstm_units)), kernel_type(type),
          allows_tf32(follows_cudnn(width) ? at::Float32Op::RNN : at::Float32Op::MATMUL)};
}

/// Of `x`, only the batch and the steps matter.
inline bool fuses_lstm(const Tensor& x, at::TensorList weights, c10::ScalarType type) {
  if (!fuses(weights[1])) return false;
  const c10::DeviceGuard guard(weights[1].device());
  return device::lstm_fits(here(), lstm_shape(x, weights[1].size(1), type));
}

class LstmLayer {
 public:
  LstmLayer(Pass& pass, at::TensorList weights)
      : input_weight_(pass.take(weights[0])),
        state_weight_(pass.take(weights[1])),
        input_bias_(pass.take_summed(weights[2])),
        state_bias_(pass.take_summed(weights[3])) {}

  /// Of `io`, the caller gives the states.
  Tensor forward(const Pass& pass, const device::LstmShape& shape, const Tensor& x, device::LstmForward io) {
    x_ = x;
    gates_ = product(x, input_weight_.value.mT());
    Tensor after = pass.empty({1, x.size(1), shape.width}, pass.type);
    before_ = at::empty_like(after);
    if (pass.trains) cells_ = at::empty_like(after, at::kFloat);
    io.input_bias = input_bias_.floats();
    io.state_bias = state_bias_.floats();
    io.before = address(before_);
    io.after = address(after);
    device::lstm(here(), recurrence(shape), io);
    return after;
  }

  /// Of `io`, the caller gives the gradients of the outputs and the states. Returns that of x.
  Tensor backward(Gradients& of, const device::LstmShape& shape, device::LstmGradients io, c10::ScalarType type) const {
    const Tensor of_gates = at::empty_like(gates_);
    io.input_bias_sum = of.floats(input_bias_);
    io.state_bias_sum = of.floats(state_bias_);
    io.gates = address(of_gates);
    device::lstm_backward(here(), recurrence(shape), io);
    of[input_weight_] = weight_gradient(of_gates, x_);
    of[state_weight_] = weight_gradient(of_gates, before_);
    return product(of_gates, input_weight_.value, type);
  }

 private:
  [[nodiscard]] device::Lstm recurrence(const device::LstmShape& shape) const {
    return {shape, address(state_weight_.value), address(gates_), address<float>(cells_)};
  }

  Operand input_weight_, state_weight_, input_bias_, state_bias_;
  Tensor x_, gates_, before_, cells_;
};

/// The width is a multiple of `lstm_units`. The last state is float32.
inline LstmOutput whole_lstm(const Tensor& x, const LstmState& state, at::TensorList weights) {
  Pass pass(x);
  const device::LstmShape shape = lstm_shape(x, state.hidden.size(2), pass.type);
  const AllowTf32 allowed = shape.tf32 ? AllowTf32::everywhere : AllowTf32::nowhere;
  const Tf32Scope tf32(allowed);
  const Operand input = pass.take(x), hidden = pass.take(state.hidden, at::kFloat),
                cell = pass.take(state.cell, at::kFloat);
  std::vector<LstmLayer> layers;
  for (std::size_t first = 0; first < weights.size(); first += lstm_weights_per_layer) {
    layers.emplace_back(pass, weights.slice(first, lstm_weights_per_layer));
  }
  pass.copies.run();

  const auto at_layer = [shape](const Tensor& states, std::size_t layer) {
    return address<float>(states) + layer * shape.items * shape.width;
  };
  const Tensor last_hidden = pass.empty(state.hidden.sizes(), at::kFloat), last_cell = at::empty_like(last_hidden);
  Tensor sequence = matrices(input.value);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    sequence = layers[i].forward(
        pass, shape, sequence,
        {at_layer(hidden.value, i), at_layer(cell.value, i), at_layer(last_hidden, i), at_layer(last_cell, i)});
  }

  const std::vector<Tensor> outputs = pass.finish(
      {sequence.view({shape.items, shape.steps, -1}), last_hidden, last_cell},
      [=, type = x.scalar_type()](Gradients& of) {
        const Tf32Scope tf32(allowed);
        of[hidden] = at::empty_like(hidden.value);
        of[cell] = at::empty_like(cell.value);
        Tensor gradient = of.outputs[0];
        for (std::size_t i = layers.size(); i-- > 0;) {
          gradient = layers[i].backward(of, shape,
                                        {address(gradient), at_layer(of.outputs[1], i), at_layer(of.outputs[2], i),
                                         at_layer(of[hidden], i), at_layer(of[cell], i)},
                                        i == 0 ? type : gradient.scalar_type());
        }
        of[input] = gradient;
      });
  return {outputs[0], {outputs[1], outputs[2]}};
}

/// Any other width is padded with units whose weights and states are zero, and stay so.
inline LstmOutput lstm(const Tensor& x, const LstmState& state, at::TensorList weights) {
  const std::int64_t width = state.hidden.size(2), extra = kernels::round_up(width, device::lstm_units) - width;
  if (extra == 0) return whole_lstm(x, state, weights);
  const auto pad = [extra](const Tensor& units) { return at::constant_pad_nd(units, {0, extra}); };
  std::vector<Tensor> padded;
  for (const Tensor& weight : weights) {
    const std::array<std::int64_t, 4> both{0, extra, 0, extra};
    padded.push_back(
        at::constant_pad_nd(weight.unflatten(0, {4, width}), {both.data(), 2 * static_cast<std::size_t>(weight.dim())})
            .flatten(0, 1));
  }
  const auto [sequence, last] = whole_lstm(pad(x), {pad(state.hidden), pad(state.cell)}, padded);
  return {sequence.slice(2, 0, width), {last.hidden.slice(2, 0, width), last.cell.slice(2, 0, width)}};
}

}  // namespace headroom::ops::tft
