// A factor of ViT's products, in whichever form the precision multiplies it.
#pragma once

#include <headroom/kernels/vit/launchers.hpp>
#include <headroom/ops/fp8_linear.hpp>
#include <headroom/ops/tuned/vit/product.hpp>

namespace headroom::ops::fused_vit {

namespace device = kernels::vit;

inline device::Shape shape_of(const Tensor& x) { return {x.size(0), static_cast<int>(x.size(1))}; }

/// Which of a factor's layouts products will read. Only FP8 has to store each.
struct Layouts {
  bool rows = true, columns = true;
};

/// A matrix and its transpose. Empty until it is made.
struct Factor {
  Tensor rows{}, columns{};
  std::optional<Fp8Scale> fp8{};

  static Factor of(const Tensor& plain) { return {plain, plain.t()}; }

  /// Uninitialised, with the shape of `like`: in FP8 if there is a scale, else in `type`.
  static Factor empty(const Tensor& like, c10::ScalarType type, const std::optional<Fp8Scale>& fp8, Layouts layouts) {
    if (!fp8) return of(at::empty(like.sizes(), like.options().dtype(type)));
    const auto options = like.options().dtype(fp8_type(fp8->role));
    Factor factor;
    factor.fp8 = fp8;
    if (layouts.rows) factor.rows = at::empty(like.sizes(), options);
    if (layouts.columns) {
      factor.columns = at::empty({like.size(1), kernels::round_up(like.size(0), device::strip_rows)}, options);
    }
    return factor;
  }

  [[nodiscard]] Tensor scale() const { return fp8 ? fp8->scale : Tensor(); }

  [[nodiscard]] device::Factor target() const {
    if (!fp8) return {.plain = address(rows)};
    return {nullptr, address<std::uint8_t>(rows), address<std::uint8_t>(columns), address<float>(fp8->scale),
            address<float>(fp8->maximum)};
  }

  /// Calls `kernel` with where to write. A tensor without a scale yet is first made only to be measured.
  void fill(const auto& kernel, float* sums = nullptr) const {
    if (fp8) fp8->prepare([&] { kernel(device::Gradient{{.maximum = address<float>(fp8->maximum)}}); });
    kernel(device::Gradient{target(), sums});
  }
};

inline std::optional<Fp8Scale> scale_of(const Dense& layer, Fp8Scale Fp8Scales::* role) {
  return layer.fp8 ? std::optional((*layer.fp8).*role) : std::nullopt;
}

/// A tensor that no kernel of ours made.
inline Factor to_factor(const Tensor& x, c10::ScalarType type, const std::optional<Fp8Scale>& fp8, Layouts layouts) {
  if (!fp8) return Factor::of(x.to(type));
  Factor factor = Factor::empty(x, type, fp8, layouts);
  factor.fill([&](const device::Gradient& to) { device::cast(here(), shape_of(x), address(x), to.factor); });
  return factor;
}

/// A linear layer's three products.
inline Product output_of(const Factor& x, const Factor& weight) {
  return {x.rows, weight.rows, x.scale(), weight.scale(), true};
}
inline Product input_gradient(const Factor& of_y, const Factor& weight) {
  const Tensor unpadded = weight.columns.narrow(1, 0, of_y.rows.size(1));
  return {of_y.rows, unpadded, of_y.scale(), weight.scale(), true};
}
inline Product weight_gradient(const Factor& of_y, const Factor& x) {
  return {of_y.columns, x.columns, of_y.scale(), x.scale(), false};
}

inline device::WideProduct wide(const Product& product) {
  const auto [rows, depth] = shape_of(product.left);
  return {kernel_type(product.left),
          {rows, static_cast<int>(product.right.size(0))},
          depth,
          address(product.left),
          address(product.right)};
}

}  // namespace headroom::ops::fused_vit
