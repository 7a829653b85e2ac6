// The published data set: JPEGs of uniform noise in ten classes. Rows are in order of class, as a folder's are.
#pragma once

#include <headroom/data/images/jpeg.hpp>
#include <headroom/data/images/module.hpp>
#include <headroom/data/images/order.hpp>
#include <headroom/data/parallel_for.hpp>

#include <cstring>

namespace headroom::images {

/// In each image's comment and each Parquet file's footer, so that ours can be told from anyone else's.
inline constexpr std::string_view signature = "written by headroom's runner data";

inline std::int32_t noise_label(const Recipe& recipe, std::int64_t row) {
  return static_cast<std::int32_t>(row * std::min<std::int64_t>(recipe.count, 10) / recipe.count);
}

inline std::string noise_jpeg(const Recipe& recipe, std::int64_t row) {
  Picture picture;
  picture.reshape(recipe.size, recipe.size);
  const std::uint64_t seed = scramble(row);
  for (std::size_t at = 0; at < picture.rgb.size(); at += sizeof seed) {
    const std::uint64_t bits = scramble(seed + at);
    std::memcpy(&picture.rgb[at], &bits, std::min(sizeof bits, picture.rgb.size() - at));
  }
  return encode_jpeg(picture, signature);
}

/// Hands the rows over in groups, each of which is one row group of a Parquet file.
inline void for_noise_groups(
    const Recipe& recipe,
    const std::function<void(const std::vector<std::string>&, const std::vector<std::int32_t>&)>& take) {
  const std::int64_t group = Options{}.shuffle_block;
  for (std::int64_t first = 0; first < recipe.count; first += group) {
    std::vector<std::string> images(std::min(group, recipe.count - first));
    std::vector<std::int32_t> labels(images.size());
    detail::parallel_for(std::ssize(images), detail::reader_threads(), [&](std::int64_t i) {
      images[i] = noise_jpeg(recipe, first + i);
      labels[i] = noise_label(recipe, first + i);
    });
    take(images, labels);
  }
}

}  // namespace headroom::images
