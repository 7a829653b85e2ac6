#pragma once

#include <headroom/ops/dispatch.hpp>
#include <headroom/ops/tft_operands.hpp>
#include <headroom/precision/scope.hpp>

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/tft/lstm.hpp>
#endif

namespace headroom::ops {

namespace detail {
inline std::int64_t lstm_layers(at::TensorList weights) { return std::ssize(weights) / lstm_weights_per_layer; }

inline LstmOutput run_lstm(const at::Tensor& x, const LstmState& state, at::TensorList weights, bool training) {
  auto [sequence, hidden, cell] =
      at::lstm(x, {state.hidden, state.cell}, weights, /*has_biases=*/true, lstm_layers(weights), /*dropout=*/0,
               training, /*bidirectional=*/false, /*batch_first=*/true);
  return {std::move(sequence), {std::move(hidden), std::move(cell)}};
}

/// Whether this build has oneDNN, but without an LSTM in `type` for this CPU. It never trains one in fp16.
inline bool onednn_lacks(c10::ScalarType type) {
  if (type == at::kFloat || !at::hasMKLDNN()) return false;
  if (type == at::kHalf && at::GradMode::is_enabled()) return true;
  const char* query = type == at::kHalf ? "mkldnn::_is_mkldnn_fp16_supported" : "mkldnn::_is_mkldnn_bf16_supported";
  torch::jit::Stack answer;
  c10::Dispatcher::singleton().findSchemaOrThrow(query, "").callBoxed(answer);
  return !answer[0].toBool();
}
}  // namespace detail

/// Moves the weights into one buffer with cuDNN's layout, if cuDNN will run them. It would copy them at every call.
inline void flatten_lstm(at::TensorList weights) {
  const at::Tensor& first = weights[0];
  if (!at::cudnn_is_acceptable(first)) return;
  const c10::DeviceGuard device(first.device());
  if (first.scalar_type() == at::kBFloat16 && !at::detail::getCUDAHooks().supportsBFloat16RNNWithCuDNN()) return;
  constexpr std::int64_t cudnn_lstm_mode = 2;
  const at::NoGradGuard no_grad;
  at::_cudnn_rnn_flatten_weight(weights, lstm_weights_per_layer, first.size(1), cudnn_lstm_mode, weights[1].size(1),
                                /*proj_size=*/0, detail::lstm_layers(weights), /*batch_first=*/true,
                                /*bidirectional=*/false);
}

/// Whose rules of precision an LSTM follows.
enum class LstmArithmetic { cudnn, matrix, float32_under_bf16 };

/// Of `lstm` on an input with the batch and the steps of `x`.
inline LstmArithmetic lstm_arithmetic([[maybe_unused]] const at::Tensor& x, [[maybe_unused]] at::TensorList weights) {
#ifdef HEADROOM_KERNELS
  if (tft::fuses_lstm(x, weights, at::kBFloat16)) {
    return tft::follows_cudnn(weights[1].size(1)) ? LstmArithmetic::cudnn : LstmArithmetic::matrix;
  }
#endif
  return tuned() ? LstmArithmetic::float32_under_bf16 : LstmArithmetic::cudnn;
}

/// x: [batch, steps, hidden].
inline LstmOutput lstm(const at::Tensor& x, const LstmState& state, at::TensorList weights, bool training) {
#ifdef HEADROOM_KERNELS
  if (tft::fuses_lstm(x, weights, product_type(x))) return tft::lstm(x, state, weights);
#endif
  ran_stock("lstm");
  const c10::DeviceType device = x.device().type();
  const auto rounded =
      at::autocast::is_autocast_enabled(device) ? at::autocast::get_autocast_dtype(device) : at::kFloat;
  const bool forced_to_fp16 = rounded == at::kBFloat16 && at::cudnn_is_acceptable(x);
  if (forced_to_fp16 && tuned()) {
    note("The LSTM ran in float32, since autocast would run it in fp16 and lose most of its gradient.");
    const AutocastScope off(device, false, rounded);
    return detail::run_lstm(x.to(at::kFloat), {state.hidden.to(at::kFloat), state.cell.to(at::kFloat)}, weights,
                            training);
  }

  if (forced_to_fp16) {
    note(
        "As in PyTorch, autocast ran the LSTM in fp16, not bf16: without loss scaling, small gradients round to zero.");
  } else if (x.is_cpu() && detail::onednn_lacks(rounded)) {
    // LibTorch picks oneDNN by the input's type, and only then does autocast round it.
    note(
        "PyTorch fails on an LSTM in this precision on this CPU. It ran step by step, on an input rounded beforehand.");
    return detail::run_lstm(x.to(rounded), state, weights, training);
  }
  return detail::run_lstm(x, state, weights, training);
}

}  // namespace headroom::ops
