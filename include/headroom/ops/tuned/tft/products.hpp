// Products of stacks of matrices.
#pragma once

#include <headroom/ops/tuned/support.hpp>

namespace headroom::ops::tft {

/// [stack, ..., columns] as [stack, rows, columns].
inline Tensor matrices(const Tensor& x) { return x.view({x.size(0), -1, x.size(-1)}); }

/// Of two stacks of matrices. The result's type is theirs, or float32.
inline Tensor product(const Tensor& a, const Tensor& b, c10::ScalarType type) {
  return type == a.scalar_type() ? at::bmm(a, b) : at::bmm(a, b, type);
}
inline Tensor product(const Tensor& a, const Tensor& b) { return at::bmm(a, b); }

inline void set_product(Tensor result, const Tensor& a, const Tensor& b) {
  result.scalar_type() == a.scalar_type() ? at::bmm_out(result, a, b) : at::bmm_out(result, a, b, result.scalar_type());
}

inline void add_product(Tensor sum, const Tensor& a, const Tensor& b) {
  sum.scalar_type() == a.scalar_type() ? sum.baddbmm_(a, b) : at::baddbmm_out(sum, sum, a, b, sum.scalar_type());
}

/// The gradient of `weight` in a linear layer, given that of its result.
inline Tensor weight_gradient(const Tensor& of_result, const Tensor& x) {
  return product(of_result.mT(), x, at::kFloat);
}

/// `a.mT() b`, for dense stacks with many rows. cuBLAS shares a lone product's sum between blocks, but not a stack's,
/// and small results would leave most of the card idle.
inline Tensor long_product(const Tensor& a, const Tensor& b) {
  constexpr std::int64_t tile = 128 * 128, fewest_rows = 4096, shortest_part = 128;
  const std::int64_t stack = a.size(0), rows = a.size(1);
  if (stack == 1 || rows < fewest_rows) return product(a.mT(), b);
  const std::int64_t results = stack * std::max(a.size(2) * b.size(2), tile / 4);
  const std::int64_t enough = here().multiprocessors * tile * (a.scalar_type() == at::kFloat ? 2 : 1);
  std::int64_t parts = 1;
  for (std::int64_t more = 2; parts < enough / results && more <= rows / shortest_part; ++more) {
    if (rows % more == 0) parts = more;
  }
  if (parts == 1) return product(a.mT(), b);
  const Tensor sums = weight_gradient(a.view({stack * parts, -1, a.size(2)}), b.view({stack * parts, -1, b.size(2)}));
  return sums.unflatten(0, {stack, parts}).sum(1).to(a.scalar_type());
}

}  // namespace headroom::ops::tft
