// One update of many tensors, by Adam, AdamW or SGD.
#pragma once

#include <headroom/kernels/launch.hpp>

#include <span>

namespace headroom::kernels::optimizer {

/// The elements that one block updates.
inline constexpr int chunk = 2048;

/// Arrays of one type and size. SGD has only the first two.
struct Updated {
  void* weight;
  const void* gradient;
  void *mean, *square;
  std::int32_t* counts;  // of updates so far. Each chunk has its own, so no block waits for another
  Index size;
};

struct Rule {
  bool adam;
  double rate, decay, beta1, beta2, epsilon;
};

/// Changes nothing if `overflowed`, which is on the card or null, is not zero.
void update(const Launch& on, Type type, std::span<const Updated> tensors, const Rule& rule, const float* overflowed);

}  // namespace headroom::kernels::optimizer
