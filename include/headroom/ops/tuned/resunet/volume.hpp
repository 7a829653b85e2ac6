// Tensors as the ResUNet kernels take them: [items, x, y, z, channels], the channels padded by zeros to whole groups.
// Between ops they travel as views with PyTorch's shape, so packing them again costs nothing.
#pragma once

#include <headroom/kernels/resunet/launchers.hpp>
#include <headroom/ops/tuned/support.hpp>

namespace headroom::ops::volume {

using kernels::resunet::Grid;

inline Grid to_grid(at::IntArrayRef sides) {
  return {c10::checked_convert<int>(sides[0], "a side"), c10::checked_convert<int>(sides[1], "a side"),
          c10::checked_convert<int>(sides[2], "a side")};
}
inline Grid grid_of(const Tensor& volume) { return to_grid(volume.sizes().slice(1)); }
inline int channels_of(const Tensor& volume) { return static_cast<int>(volume.size(4)); }

inline std::int64_t padded(std::int64_t channels) {
  return kernels::round_up(channels, kernels::resunet::channel_group);
}

inline Tensor empty(std::int64_t items, const Grid& grid, std::int64_t channels, const at::TensorOptions& options) {
  return at::empty({items, grid[0], grid[1], grid[2], padded(channels)}, options);
}

/// x: [items, channels, x, y, z]
inline Tensor packed(const Tensor& x, c10::ScalarType type) {
  Tensor last = x.permute({0, 2, 3, 4, 1});
  const bool whole = x.size(1) == padded(x.size(1));
  if (whole && kernels::aligned(x.const_data_ptr()) && last.is_contiguous() && x.scalar_type() == type) return last;
  Tensor volume = empty(x.size(0), grid_of(last), x.size(1), x.options().dtype(type));
  if (!whole) volume.zero_();
  volume.narrow(4, 0, x.size(1)).copy_(last);
  return volume;
}

inline Tensor unpacked(const Tensor& volume, std::int64_t channels) {
  return volume.narrow(4, 0, channels).permute({0, 4, 1, 2, 3});
}

inline Tensor peak_of(at::TensorList floats) {
  Tensor peak = at::zeros({1}, floats[0].options());
  for (const Tensor& each : floats) {
    kernels::resunet::find_peak(here(), address<float>(each), each.numel(), address<float>(peak));
  }
  return peak;
}

/// A volume as a convolution reads it: itself, or for float32 a scaled copy in float16.
struct Operand {
  Tensor data{}, peak{};

  Operand() = default;
  /// `shared_peak` is that of several volumes, this among them.
  explicit Operand(const Tensor& volume, const Tensor& shared_peak = {}) : data(volume) {
    if (volume.scalar_type() != at::kFloat) return;
    peak = shared_peak.defined() ? shared_peak : peak_of(volume);
    data = at::empty_like(volume, at::kHalf);
    kernels::resunet::to_scaled_half(here(), address<float>(volume), volume.numel(), address<float>(peak),
                                     address(data));
  }

  /// That of the volume which it stands for.
  [[nodiscard]] at::TensorOptions options() const { return peak.defined() ? peak.options() : data.options(); }
  [[nodiscard]] kernels::resunet::Operand raw() const { return {address(data), address<float>(peak)}; }
};

/// One operand, or two that are read as their concatenation.
struct Joined {
  Operand first{}, second{};
  std::int64_t second_channels = 0;

  /// parts: [items, channels, x, y, z]
  static Joined of(at::TensorList parts, c10::ScalarType type) {
    const Tensor first = packed(parts[0], type);
    if (parts.size() == 1) return {Operand(first)};
    const Tensor second = packed(parts[1], type), peak = type == at::kFloat ? peak_of({first, second}) : Tensor();
    return {Operand(first, peak), Operand(second, peak), parts[1].size(1)};
  }
};

}  // namespace headroom::ops::volume
