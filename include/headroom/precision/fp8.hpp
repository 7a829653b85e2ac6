#pragma once

#include <headroom/precision/policy.hpp>

namespace headroom {

/// bfloat16, with the factors of the linear layers' products scaled and cast to FP8.
struct Fp8 {
  static constexpr std::string_view name = "fp8";
  static constexpr auto param = c10::kBFloat16;
  static constexpr auto compute = c10::kBFloat16;
  static constexpr auto tf32 = AllowTf32::cudnn;
  static constexpr bool scales_loss = false;
  static constexpr bool fp8 = true;
};

}  // namespace headroom
