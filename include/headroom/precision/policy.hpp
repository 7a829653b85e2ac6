// What a precision policy states, and the same as a value for the code that is not a template.
#pragma once

#include <c10/core/ScalarType.h>

#include <concepts>
#include <string_view>

namespace headroom {

/// Where float32 products may round their inputs to TF32, on cards that have it.
enum class AllowTf32 { nowhere, cudnn, everywhere };

struct Arithmetic {
  std::string_view name;    // as spelt in TOML and results
  c10::ScalarType param;    // weights, inputs and optimizer state
  c10::ScalarType compute;  // products; autocast is on where it differs from `param`
  AllowTf32 tf32;
  bool scales_loss;
  bool fp8 = false;  // the linear layers' products take scaled FP8 factors; a policy need not state it

  [[nodiscard]] constexpr bool autocasts() const { return compute != param; }
};

template <class P>
concept Precision = requires {
  { P::name } -> std::convertible_to<std::string_view>;
  { P::param } -> std::convertible_to<c10::ScalarType>;
  { P::compute } -> std::convertible_to<c10::ScalarType>;
  { P::tf32 } -> std::convertible_to<AllowTf32>;
  { P::scales_loss } -> std::convertible_to<bool>;
};

template <class P>
concept MultipliesInFp8 = P::fp8;

template <Precision P>
inline constexpr Arithmetic arithmetic_of{P::name, P::param, P::compute, P::tf32, P::scales_loss, MultipliesInFp8<P>};

}  // namespace headroom
