// What the stock and the tuned forms of TFT's ops both take.
#pragma once

#include <headroom/ops/affine.hpp>

namespace headroom::ops {

struct GateWeights {
  Affine gate, norm;
};

/// A network without a context, or whose input is as wide as its output, has no weight for that part.
struct ResidualWeights {
  Affine inner, context, outer, shortcut;
  GateWeights out;
};

struct SelectionWeights {
  at::Tensor scale, shift;  // [variables, hidden]
  ResidualWeights weigh;
  std::vector<ResidualWeights> each;
};

struct SharedValueWeights {
  Affine query, key, value, mix;
};

/// Each [layers, batch, hidden].
struct LstmState {
  at::Tensor hidden, cell;
};

struct LstmOutput {
  at::Tensor sequence;  // [batch, steps, hidden]
  LstmState state;
};

/// The input's and the state's weights, then their biases.
inline constexpr std::int64_t lstm_weights_per_layer = 4;

}  // namespace headroom::ops
