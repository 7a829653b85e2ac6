#pragma once

#include <headroom/ops/layer_norm.hpp>
#include <headroom/ops/tft_operands.hpp>

#ifdef HEADROOM_KERNELS
#include <headroom/ops/tuned/tft/gate_add_norm.hpp>
#endif

namespace headroom::ops {

/// The layer norm of `glu(gate(x)) + skip`.
inline at::Tensor gate_add_norm(const at::Tensor& x, const at::Tensor& skip, const GateWeights& weights) {
#ifdef HEADROOM_KERNELS
  if (tft::fuses_rows(x, skip.size(-1))) return tft::gate_add_norm(x, skip, weights);
#endif
  ran_stock("gate_add_norm");
  at::Tensor y = linear(x, weights.gate);
  y = at::glu(y);
  y = y + skip;
  return layer_norm(y, weights.norm, 1e-5);
}

}  // namespace headroom::ops
