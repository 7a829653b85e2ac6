#pragma once

#include <headroom/ops/affine.hpp>
#include <headroom/ops/chunked_scan.hpp>

namespace headroom::ops {

/// The parameters of one Mamba-2 layer, in the order of their use.
struct MambaWeights {
  at::Tensor pre_norm, in;
  Affine conv;
  ScanWeights scan;
  at::Tensor norm, out;

  [[nodiscard]] std::int64_t heads() const { return scan.skip.numel(); }
  [[nodiscard]] std::int64_t inner() const { return norm.numel(); }
  [[nodiscard]] std::int64_t head_dim() const { return inner() / heads(); }
  [[nodiscard]] std::int64_t mixed() const { return conv.bias.numel(); }
  [[nodiscard]] std::int64_t state() const { return (mixed() - inner()) / 2; }
};

}  // namespace headroom::ops
