// torchvision's Resize and CenterCrop on a Pillow image: a triangle filter that widens as the image shrinks.
#pragma once

#include <headroom/data/images/picture.hpp>

#include <cmath>

namespace headroom::images {

/// One direction of an image: its length, the length that it is scaled to, and where in that the crop starts.
struct Extent {
  int length = 0, scaled = 0, start = 0;
};

struct Crop {
  Extent x, y;

  /// Scales the image until it just covers `to_width` × `to_height`, and takes the middle.
  Crop(std::int64_t width, std::int64_t height, std::int64_t to_width, std::int64_t to_height)
      : x(extent(width, to_height * width / height, to_width)),
        y(extent(height, to_width * height / width, to_height)) {}

 private:
  static Extent extent(std::int64_t length, std::int64_t in_proportion, std::int64_t wanted) {
    const std::int64_t scaled = std::clamp<std::int64_t>(in_proportion, wanted, std::numeric_limits<int>::max());
    const double start = std::nearbyint(static_cast<double>(scaled - wanted) / 2);  // to even, as Python rounds
    return {static_cast<int>(length), static_cast<int>(scaled), static_cast<int>(start)};
  }
};

class Resizer {
 public:
  /// Returns `picture` itself if it has the size, and otherwise a picture that lasts until the next call.
  const Picture& fit(Picture& picture, int width, int height) {
    if (picture.width == width && picture.height == height) return picture;
    const Crop crop(picture.width, picture.height, width, height);
    across_.plan(crop.x, width);
    down_.plan(crop.y, height);
    const int top = down_.taps.front().first;
    narrowed_.reshape(width, down_.taps.back().first + down_.taps.back().count - top);
    for (int y = 0; y < narrowed_.height; ++y) narrow(picture.row(top + y), narrowed_.row(y));
    fitted_.reshape(width, height);
    for (int y = 0; y < height; ++y) blend_rows(down_.taps[y], top, fitted_.row(y));
    return fitted_;
  }

 private:
  static constexpr int fraction_bits = 22, half = 1 << (fraction_bits - 1);  // Pillow's, so that rounding agrees

  /// The input pixels of one output pixel, and where their weights start.
  struct Taps {
    int first, count;
    std::size_t weights;
  };

  struct Filter {
    std::vector<Taps> taps;
    std::vector<int> weights;

    void plan(const Extent& extent, int outputs) {
      taps.clear();
      weights.clear();
      const double step = static_cast<double>(extent.length) / extent.scaled, radius = std::max(step, 1.0);
      for (int output = 0; output < outputs; ++output) {
        const double centre = (extent.start + output + 0.5) * step;
        const int first = std::max(static_cast<int>(std::floor(centre - radius + 0.5)), 0);
        const int end = std::min(static_cast<int>(std::floor(centre + radius + 0.5)), extent.length);
        const auto height = [&](int i) { return std::max(0.0, 1 - std::abs(i + 0.5 - centre) / radius); };
        double total = 0;
        for (int i = first; i < end; ++i) total += height(i);
        taps.push_back({first, end - first, weights.size()});
        for (int i = first; i < end; ++i) {
          weights.push_back(static_cast<int>(std::lround(height(i) / total * (1 << fraction_bits))));
        }
      }
    }
  };

  static std::uint8_t level(int sum) { return static_cast<std::uint8_t>(std::min(sum >> fraction_bits, 255)); }

  void narrow(const std::uint8_t* in, std::uint8_t* __restrict out) const {
    for (const Taps& taps : across_.taps) {
      int red = half, green = half, blue = half;
      const std::uint8_t* pixel = in + 3 * taps.first;
      for (const int weight : std::span(across_.weights).subspan(taps.weights, taps.count)) {
        red += weight * *pixel++;
        green += weight * *pixel++;
        blue += weight * *pixel++;
      }
      *out++ = level(red);
      *out++ = level(green);
      *out++ = level(blue);
    }
  }

  void blend_rows(const Taps& taps, int top, std::uint8_t* out) {
    sums_.assign(3 * narrowed_.width, half);
    for (int tap = 0; tap < taps.count; ++tap) {
      const int weight = down_.weights[taps.weights + tap];
      std::transform(sums_.begin(), sums_.end(), narrowed_.row(taps.first - top + tap), sums_.begin(),
                     [weight](int sum, std::uint8_t value) { return sum + weight * value; });
    }
    std::ranges::transform(sums_, out, level);
  }

  Filter across_, down_;
  Picture narrowed_, fitted_;
  std::vector<int> sums_;
};

}  // namespace headroom::images
