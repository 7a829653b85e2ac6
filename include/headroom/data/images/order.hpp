// The order of rows, epoch after epoch. It depends on their count and the seed alone, so every store has the same.
#pragma once

#include <headroom/data/share.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

namespace headroom::images {

/// SplitMix64's step.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// A permutation of 0 to `count` - 1 that needs no table: a Feistel network, applied until it lands in range.
constexpr std::int64_t permute(std::int64_t index, std::int64_t count, std::uint64_t key) {
  const auto half = (std::bit_width(static_cast<std::uint64_t>(count)) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    std::uint64_t high = index >> half, low = index & mask;
    for (std::uint64_t round = 0; round < 6; ++round) {
      high ^= scramble(scramble(key + round) ^ low) & mask;
      std::swap(high, low);
    }
    index = static_cast<std::int64_t>(high << half | low);
  } while (index >= count);
  return index;
}

/// A shuffled epoch reads blocks of neighbouring rows in a random order, and mixes the rows of several blocks in
/// memory. A position counts the rows read since the start. Each rank takes one stretch of an epoch's order.
class Order {
 public:
  Order(std::int64_t count, std::optional<std::int64_t> block, std::int64_t seed, Share share = {})
      : rows_(count), count_(share.of(count)), first_(share.rank * count_), block_(block), seed_(scramble(seed)) {}

  /// The rows that this rank reads in an epoch.
  [[nodiscard]] std::int64_t count() const { return count_; }

  [[nodiscard]] std::int64_t row(std::int64_t position) const {
    const std::int64_t index = (first_ + position % count_) % rows_;
    if (!block_ || index / *block_ == rows_ / *block_) return index;  // a short block stays last
    return permute(index / *block_, rows_ / *block_, key(position, 0)) * *block_ + index % *block_;
  }

  /// Where the row that is read at `position` stands among the items of all batches.
  [[nodiscard]] std::int64_t place(std::int64_t position) const {
    if (!block_) return position;
    const std::int64_t index = position % count_, within = index % reach(), first = index - within;
    return position - within + permute(within, std::min(reach(), count_ - first), key(position, 1 + first));
  }

  /// No row is placed further than this from its position.
  [[nodiscard]] std::int64_t reach() const { return std::min(count_, blocks_mixed * block_.value_or(0)); }

 private:
  static constexpr std::int64_t blocks_mixed = 8;

  [[nodiscard]] std::uint64_t key(std::int64_t position, std::int64_t use) const {
    return scramble(scramble(seed_ + position / count_) + use);
  }

  std::int64_t rows_, count_, first_;
  std::optional<std::int64_t> block_;
  std::uint64_t seed_;
};

}  // namespace headroom::images
