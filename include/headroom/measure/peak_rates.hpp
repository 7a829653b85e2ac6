// The makers' dense peak rates, which MFU is a share of.
#pragma once

#include <headroom/models/network.hpp>
#include <headroom/precision/policy.hpp>

namespace headroom {

/// TFLOP/s. `half` (bf16 or fp16) and `fp8` are summed in float32; `f64` is on tensor cores. 0 is not known.
struct PeakRates {
  double f32, tf32, half, fp8, f64, f64_vector;
};

/// Whole names, since a "4090 Laptop GPU", an L40 or a MIG slice is another device.
inline std::optional<PeakRates> peak_rates(std::string_view card) {
  const auto is = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(names,
                               [&](auto name) { return card == name || card == fmt::format("NVIDIA {}", name); });
  };
  if (is({"A100-SXM4-40GB", "A100-SXM4-80GB", "A100-PCIE-40GB", "A100 80GB PCIe"}))
    return {{19.5, 156, 312, 0, 19.5, 9.7}};
  if (is({"H100 80GB HBM3", "H200"})) return {{67, 494.5, 989.5, 1979, 67, 34}};
  if (is({"H100 PCIe"})) return {{51.2, 378, 756, 1513, 51.2, 25.6}};
  if (is({"H100 NVL", "H200 NVL"})) return {{60, 417.5, 835.5, 1670.5, 60, 30}};
  if (is({"L4"})) return {{30.3, 60, 121, 242.5, 0, 0}};
  if (is({"GeForce RTX 4090"})) return {{82.6, 82.6, 165.2, 330.3, 0, 0}};
  return std::nullopt;
}

/// The rate at which `flops` would run if each part ran at the peak of the arithmetic that it really uses.
inline std::optional<double> peak_tflops(std::string_view card, const Arithmetic& arithmetic, const Flops& flops) {
  const auto rates = peak_rates(card);
  if (!rates || flops.total() == 0) return std::nullopt;
  // Nearly all of such a model is FP8, and the usual measure holds all of it to that peak.
  if (arithmetic.fp8) return rates->fp8 > 0 ? std::optional(rates->fp8) : std::nullopt;
  const bool doubles = arithmetic.compute == c10::kDouble;
  const auto product_rate = [&](bool tf32) {
    if (arithmetic.compute == c10::kFloat) return tf32 ? rates->tf32 : rates->f32;
    return doubles ? rates->f64 : rates->half;
  };
  if (product_rate(false) == 0) return std::nullopt;
  const bool kinds_differ = arithmetic.compute == c10::kFloat && arithmetic.tf32 == AllowTf32::cudnn;
  if (flops.unknown > 0 && kinds_differ) return std::nullopt;
  const double cudnn_rate = product_rate(arithmetic.tf32 != AllowTf32::nowhere);
  const bool bf16_autocast = arithmetic.autocasts() && arithmetic.compute == c10::kBFloat16;
  const double time =
      static_cast<double>(flops.float_lstm) / (bf16_autocast ? rates->tf32 : cudnn_rate) +
      static_cast<double>(flops.matrix + flops.unknown) / product_rate(arithmetic.tf32 == AllowTf32::everywhere) +
      static_cast<double>(flops.cudnn) / cudnn_rate + static_cast<double>(flops.half) / rates->half +
      static_cast<double>(flops.vector) / (doubles ? rates->f64_vector : rates->f32);
  return static_cast<double>(flops.total()) / time;
}

}  // namespace headroom
