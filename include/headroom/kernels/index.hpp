// Sizes and indices, for the kernels of a card and of the CPU.
#pragma once

#include <cstdint>

namespace headroom::kernels {

using Index = std::int64_t;

template <class A, class B>
constexpr auto ceil_div(A count, B step) {
  return (count + step - 1) / step;
}

template <class A, class B>
constexpr auto round_up(A count, B step) {
  return ceil_div(count, step) * step;
}

/// Splits a flat index: returns its place on the innermost axis, which has `size`, and leaves the rest.
template <class Flat, class Size>
constexpr int take_axis(Flat& rest, Size size) {
  const auto place = static_cast<int>(rest % size);
  rest /= size;
  return place;
}

}  // namespace headroom::kernels
