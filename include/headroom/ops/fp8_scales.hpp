// The FP8 recipe: a scale for each tensor, taken from its largest magnitude in earlier passes. As the scale is known
// before the tensor is, the kernel that makes a tensor can also cast it.
#pragma once

#include <ATen/ATen.h>

#include <memory>

namespace headroom::ops {

/// The tensors that a linear layer casts.
enum class Fp8Role { input, weight, gradient };

/// Gradients need range more than precision.
constexpr c10::ScalarType fp8_type(Fp8Role role) {
  return role == Fp8Role::gradient ? at::kFloat8_e5m2 : at::kFloat8_e4m3fn;
}
constexpr double fp8_limit(Fp8Role role) { return role == Fp8Role::gradient ? 57344 : 448; }

/// One tensor's numbers in one pass. All are float32 scalars on the device.
struct Fp8Scale {
  Fp8Role role = Fp8Role::input;
  at::Tensor scale{};    // the tensor is this times its FP8 values
  at::Tensor maximum{};  // whoever casts the tensor raises this to its largest magnitude
  std::shared_ptr<bool> known{};

  static constexpr double margin = 2;  // a tensor that grows by more than this in one pass is clipped

  static at::Tensor scale_for(const at::Tensor& maximum, Fp8Role role) {
    return (maximum * (margin / fp8_limit(role))).clamp_min_(0x1p-100);
  }

  /// A first pass has no earlier one, so it has `measure` raise the maximum before the cast.
  void prepare(const auto& measure) const {
    if (*known) return;
    measure();
    scale.copy_(scale_for(maximum, role));
    *known = true;
  }
};

struct Fp8Scales {
  Fp8Scale input{}, weight{}, gradient{};
};

/// What a model remembers between passes.
class Fp8History {
 public:
  /// Starts a pass, with the scales of each linear layer. Another number of items has other gradients, and starts anew.
  std::vector<Fp8Scales> next_pass(std::int64_t layers, std::int64_t items, c10::Device device) {
    if (!maxima_.defined() || items != items_ || device != maxima_.device()) {
      maxima_ = at::zeros({roles, layers, spacing}, at::device(device).dtype(at::kFloat));
      known_ = std::make_shared<std::vector<Flag>>(roles * layers);
      items_ = items;
    }
    std::vector<Fp8Scales> pass(layers);
    for (const auto& [role, member] :
         {std::pair{Fp8Role::input, &Fp8Scales::input}, std::pair{Fp8Role::weight, &Fp8Scales::weight},
          std::pair{Fp8Role::gradient, &Fp8Scales::gradient}}) {
      const auto row = static_cast<std::int64_t>(role);
      const at::Tensor maxima = maxima_[row], scales = Fp8Scale::scale_for(maxima, role);
      for (std::int64_t i = 0; i < layers; ++i) {
        pass[i].*member = {role, scales[i][0], maxima[i][0], {known_, &(*known_)[row * layers + i].set}};
      }
    }
    maxima_.mul_(decay);
    return pass;
  }

 private:
  struct Flag {
    bool set = false;
  };
  static constexpr std::int64_t roles = 3;
  static constexpr std::int64_t spacing = 4;  // cuBLAS wants a scale aligned to 16 bytes
  static constexpr double decay = 15. / 16;   // of the maxima in each pass, so that an old peak is forgotten

  at::Tensor maxima_;
  std::shared_ptr<std::vector<Flag>> known_;
  std::int64_t items_ = 0;
};

}  // namespace headroom::ops
