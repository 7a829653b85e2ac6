// TFT's kernels. Arrays are dense and start on 16 bytes, unless they have strides. A backward kernel adds to its
// "sums", which the caller has zeroed.
#pragma once

#include <headroom/kernels/launch.hpp>

#include <span>

namespace headroom::kernels::tft {

struct Array {
  void* data = nullptr;
  Type type = Type::f32;
};

/// The widest row that the norm and the activation take.
inline constexpr int max_width = 2048;

/// Makes `to` the dense copy of `from`, [planes, rows, columns], or zeros where there is no `from`.
struct Copy {
  Array from, to;
  Index count, rows, columns, plane_stride, row_stride;
};
void copy(const Launch& on, std::span<const Copy> copies);

/// A linear layer whose input is `x * scale + shift`, with a number x for each variable, is `x * slope + offset`.
struct Fold {
  int rows;
  bool joint;    // one layer reads all the variables, rather than a layer each
  Array weight;  // [rows, variables, width] if joint, else [variables, rows, width]
  const float* bias;
  float* slope;   // [rows, variables] if joint, else [variables, rows]; null without a scale
  float* offset;  // as `bias`: [rows] if joint, else [variables, rows]

  const float *slope_gradient = nullptr, *offset_gradient = nullptr;
  float* weight_gradient = nullptr;
};
struct Folds {
  int variables, width;
  const float *scale, *shift;  // [variables, width]; `scale` may be null
  Fold layers[3];              // those that are not used have no rows
  float *scale_sum = nullptr, *shift_sum = nullptr;
};
void fold(const Launch& on, const Folds& folds);
void fold_backward(const Launch& on, const Folds& folds);

/// values = elu(values + bias + context), or with `x`, elu(x * slope + bias).
struct Activation {
  Index items, steps;
  int networks, width;
  Array values;                    // [networks, items, steps, width]
  const float* bias;               // [networks, width]
  const float* context = nullptr;  // [items, width], or null
  const float* x = nullptr;        // [items, steps, networks]
  const float* slope = nullptr;    // [networks, width]
};
struct ActivationGradients {
  Array values;  // without `x`, it is replaced by the gradient of the input
  float *bias_sum, *context_sum = nullptr, *slope_sum = nullptr;
};
void activate(const Launch& on, const Activation& activation);
void activate_backward(const Launch& on, const Activation& activation, const ActivationGradients& gradients);

/// out = norm(glu(gates + gate_bias) + skip + shift) for each network. With `x`, the skip is `x * scale`, and
/// `out` is the networks' blend.
struct GatedNorm {
  Index rows;
  int networks, width;
  Array gates;                           // [networks, rows, 2 * width]; the backward pass leaves their gradient there
  const float *gate_bias, *gain, *bias;  // [networks, ...]
  float* moments;                        // [networks, rows, 2]: the mean and the inverse deviation
  Array skip{};                          // [rows, width]
  const float *shift = nullptr, *scale = nullptr;  // [networks, width], or null
  const float *x = nullptr, *shares = nullptr;     // [rows, networks]
};
struct GatedNormGradients {
  Array out;
  float *gate_bias_sum, *gain_sum, *bias_sum;
  Array skip{};  // [networks, rows, width]
  float *shift_sum = nullptr, *scale_sum = nullptr, *shares = nullptr;
};
/// out: [networks, rows, width], or [rows, width] for a blend.
void gated_norm(const Launch& on, const GatedNorm& norm, Array out);
void gated_norm_backward(const Launch& on, const GatedNorm& norm, const GatedNormGradients& gradients);

/// The mean over the heads of softmax(scores * scale), over the visible steps.
struct HeadAverage {
  Index items, queries, steps;
  int heads;
  float scale;
  Array scores;         // [items, heads, queries, steps]; the backward pass leaves their gradient there
  const bool* visible;  // [queries, steps]
  float* log_sums;      // [items, heads, queries]
};
/// average: [items, queries, steps], in the type of the scores.
void average_heads(const Launch& on, const HeadAverage& heads, void* average);
void average_heads_backward(const Launch& on, const HeadAverage& heads, const void* average_gradient);

inline constexpr int quantile_count = 3;

/// Each row's mean quantile loss, of the predictions `weight x + bias`.
struct QuantileLoss {
  Index rows;
  int width;
  Array x;
  const float *weight, *bias, *target, *quantiles;
  float* slopes;  // [rows, quantile_count]: the derivative of a row's loss by each prediction
};
struct QuantileLossGradients {
  const float* losses;
  Array x;
  float *weight_sum, *bias_sum;
};
void quantile_loss(const Launch& on, const QuantileLoss& loss, float* losses);
void quantile_loss_backward(const Launch& on, const QuantileLoss& loss, const QuantileLossGradients& gradients);

/// An LSTM's width is a multiple of this, which is what one block computes.
inline constexpr int lstm_units = 16;

struct LstmShape {
  Index items, steps;
  int width;
  Type type;  // of what has no other
  bool tf32;
};
/// The recurrence of one layer.
struct Lstm {
  LstmShape shape;
  const void* weight;  // [4 * width, width]
  void* gates;         // [items, steps, 4 * width]: the input's part, and in training, afterwards, the whole sum
  float* cells;        // [items, steps, width], before each step; null for inference
};
struct LstmForward {
  const float *first_hidden, *first_cell;  // [items, width]
  float *last_hidden, *last_cell;
  const float *input_bias = nullptr, *state_bias = nullptr;
  void *before = nullptr, *after = nullptr;  // [items, steps, width]: the hidden state around each step
};
struct LstmGradients {
  const void* after;
  const float *last_hidden, *last_cell;
  float *first_hidden, *first_cell;
  float *input_bias_sum = nullptr, *state_bias_sum = nullptr;
  void* gates = nullptr;
};
/// Whether this card's shared memory holds the state's weights.
bool lstm_fits(const Launch& on, const LstmShape& shape);
void lstm(const Launch& on, const Lstm& layer, const LstmForward& forward);
void lstm_backward(const Launch& on, const Lstm& layer, const LstmGradients& gradients);

}  // namespace headroom::kernels::tft
