// Which part of the data is one rank's.
#pragma once

#include <cstdint>

namespace headroom {

struct Share {
  std::int64_t rank = 0, ranks = 1;

  /// How many of `count` items each rank takes. Where they do not divide evenly, the first ones are used twice.
  [[nodiscard]] constexpr std::int64_t of(std::int64_t count) const { return (count + ranks - 1) / ranks; }
};

}  // namespace headroom
