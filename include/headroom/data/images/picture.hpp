// A decoded image.
#pragma once

#include <headroom/data/images/store.hpp>

namespace headroom::images {

struct Picture {
  int width = 0, height = 0;
  std::vector<std::uint8_t> rgb{};  // [height, width, 3]; it may be longer, since one Picture serves many images

  void reshape(std::int64_t new_width, std::int64_t new_height, int channels = 3) {
    constexpr std::int64_t most_pixels = 178'956'970;  // where Pillow refuses too
    if (new_width * new_height > most_pixels) {
      throw input_error("{}×{} is more than the limit of {} pixels", new_width, new_height, most_pixels);
    }
    width = static_cast<int>(new_width);
    height = static_cast<int>(new_height);
    rgb.resize(std::max<std::size_t>(rgb.size(), new_width * new_height * channels));
  }

  [[nodiscard]] std::uint8_t* row(std::size_t y, int channels = 3) { return rgb.data() + y * width * channels; }
  [[nodiscard]] const std::uint8_t* row(std::size_t y) const { return rgb.data() + y * width * 3; }
};

}  // namespace headroom::images
