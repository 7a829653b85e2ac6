// What both forms of ViT's encoder take.
#pragma once

#include <headroom/ops/fp8_linear.hpp>

namespace headroom::ops {

struct VitBlock {
  Affine first_norm{};
  Dense in{}, out{};  // attention's projections
  Affine second_norm{};
  Dense widen{}, narrow{};

  /// In the order of the members.
  [[nodiscard]] std::vector<at::Tensor> parameters() const {
    std::vector<at::Tensor> all;
    for (const Affine* layer : std::array<const Affine*, 6>{&first_norm, &in, &out, &second_norm, &widen, &narrow}) {
      all.insert(all.end(), {layer->weight, layer->bias});
    }
    return all;
  }
};

struct VitWeights {
  Affine embed{};  // a convolution whose stride is its size
  at::Tensor class_token{}, positions{};
  std::vector<VitBlock> blocks{};
  Affine norm{};
  std::int64_t heads = 0;
  bool training = true, recompute = false;

  static constexpr double epsilon = 1e-6;
};

}  // namespace headroom::ops
