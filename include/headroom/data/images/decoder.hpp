// From encoded images to their places in a batch, on the CPU.
#pragma once

#include <headroom/data/images/jpeg.hpp>
#include <headroom/data/images/module.hpp>
#include <headroom/data/images/png.hpp>
#include <headroom/data/images/resize.hpp>
#include <headroom/data/parallel_for.hpp>

namespace headroom::images {

/// By its content, whatever its name.
inline void decode_image(ByteSpan bytes, Picture& picture) {
  if (is_jpeg(bytes)) return JpegReader(bytes).decode(picture);
  if (is_png(bytes)) return PngReader(bytes).decode(picture);
  throw InputError(bytes.empty() ? "the image is empty" : "neither a JPEG nor a PNG");
}

/// Each worker has its own.
class Decoder {
 public:
  Decoder(const Store& store, const Target& target) : store_(store), target_(target) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// Fills the start of `slot`. Returns how many of the images a card decoded.
  virtual std::int64_t decode(std::span<const Encoded> items, Slot slot) = 0;

 protected:
  /// The result has the target's size, and lasts until the next call.
  const Picture& decode_here(const Encoded& item) {
    try {
      decode_image(item.bytes, picture_);
      return resizer_.fit(picture_, static_cast<int>(target_.width), static_cast<int>(target_.height));
    } catch (const InputError& error) {
      throw input_error("{}: {}", store_.name_of(item.row), error.what());
    }
  }

  const Store& store_;
  const Target& target_;

 private:
  Picture picture_;
  Resizer resizer_;
};

/// Where the decoders of one loader come from.
struct Decoding {
  std::string name;
  std::int64_t images_at_once;
  std::function<std::unique_ptr<Decoder>()> make;  // called by the thread that will use it
  int workers = detail::reader_threads();          // unless the experiment says
};

class CpuDecoder final : public Decoder {
 public:
  using Decoder::Decoder;

  std::int64_t decode(std::span<const Encoded> items, Slot slot) override {
    const auto write = target_.element_bytes == 2   ? &CpuDecoder::write_planes<std::uint16_t>
                       : target_.element_bytes == 4 ? &CpuDecoder::write_planes<std::uint32_t>
                                                    : &CpuDecoder::write_planes<std::uint64_t>;
    for (std::size_t i = 0; i < items.size(); ++i) {
      (this->*write)(decode_here(items[i]), slot.images + i * target_.image_bytes());
      slot.labels[i] = items[i].label;
    }
    return 0;
  }

 private:
  template <class Element>
  void write_planes(const Picture& picture, void* image) const {
    const std::size_t pixels = target_.pixels();
    const auto* levels = reinterpret_cast<const Element*>(target_.levels.data());
    const std::uint8_t* rgb = picture.rgb.data();
    auto* __restrict planes = static_cast<Element*>(image);
    for (std::size_t i = 0; i < pixels; ++i) {
      planes[i] = levels[rgb[3 * i]];
      planes[pixels + i] = levels[256 + rgb[3 * i + 1]];
      planes[2 * pixels + i] = levels[512 + rgb[3 * i + 2]];
    }
  }
};

inline Decoding cpu_decoding(const Store& store, const Target& target) {
  return {"libjpeg-turbo", 8, [&] { return std::make_unique<CpuDecoder>(store, target); }};
}

}  // namespace headroom::images
