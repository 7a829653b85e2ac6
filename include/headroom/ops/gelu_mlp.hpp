#pragma once

#include <headroom/ops/dispatch.hpp>
#include <headroom/ops/fp8_linear.hpp>

namespace headroom::ops {

/// Two linear layers around the exact GELU.
inline at::Tensor gelu_mlp(const at::Tensor& x, const Dense& widen, const Dense& narrow) {
  ran_stock("gelu_mlp");
  const at::Tensor hidden = at::gelu(linear(x, widen));
  return linear(hidden, narrow);
}

}  // namespace headroom::ops
