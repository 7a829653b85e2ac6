// Where the `fp8` precision can run. Elsewhere it is refused, since an emulation's speed would mean nothing.
#pragma once

#include <headroom/precision/policy.hpp>
#include <headroom/result/result.hpp>

#include <sstream>

namespace headroom {

template <class M>
concept HasFp8 = requires { requires M::has_fp8; };

/// Throws FieldError if `arithmetic` is FP8, and the model or the device has none.
inline void check_fp8(const Arithmetic& arithmetic, std::string_view model, bool model_has_fp8,
                      const DeviceInfo& device) {
  if (!arithmetic.fp8) return;
  if (!model_has_fp8) {
    throw FieldError("precision", fmt::format("the model {} has no {} form; of the built-in models only vit has one",
                                              model, arithmetic.name));
  }
  std::pair<int, int> capability;
  char dot = 0;
  std::istringstream(device.capability.value_or("")) >> capability.first >> dot >> capability.second;
  if (capability >= std::pair{8, 9}) return;
  throw FieldError(
      "precision",
      fmt::format("{} needs a card of compute capability 8.9 or later, and {} ({}) {}; use bf16", arithmetic.name,
                  device.id, device.name, device.capability ? "has " + *device.capability : "is not a card"));
}

}  // namespace headroom
