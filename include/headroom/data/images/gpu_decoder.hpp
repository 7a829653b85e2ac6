// From encoded images to their places in a batch on a card. nvJPEG takes ordinary JPEGs. The CPU takes the rest, and
// any that nvJPEG refuses, since it can name the one that is corrupt; those travel as bytes, from pinned memory.
#pragma once

#ifdef HEADROOM_CUDA

#include <headroom/data/images/decoder.hpp>
#include <headroom/data/images/fit_kernel.hpp>
#include <headroom/data/images/nvjpeg.hpp>

namespace headroom::images {

/// What the decoders of one loader share.
struct Card {
  explicit Card(const Target& target) : kernel(target) {}

  FitKernel kernel;
#ifdef HEADROOM_NVJPEG
  std::optional<Nvjpeg> nvjpeg;
#endif
};

class GpuDecoder final : public Decoder {
 public:
  GpuDecoder(const Store& store, const Target& target, std::shared_ptr<const Card> card)
      : Decoder(store, target), card_(std::move(card)) {
#ifdef HEADROOM_NVJPEG
    if (const auto& library = card_->nvjpeg; library && library->hardware) {
      nvjpeg_ = std::make_unique<EngineDecoder>(library->handle.get());
    } else if (library) {
      nvjpeg_ = std::make_unique<HybridDecoder>(library->handle.get());
    }
#endif
  }

  std::int64_t decode(std::span<const Encoded> items, Slot slot) override {
    auto* labels = reinterpret_cast<std::int64_t*>(labels_.at_least(items.size() * sizeof(std::int64_t)));
    std::ranges::transform(items, labels, &Encoded::label);
    stream_.upload(slot.labels, labels, items.size() * sizeof(std::int64_t));

    std::vector<Work> rest;
    for (const Encoded& item : items) rest.push_back({&item, slot.images + rest.size() * target_.image_bytes()});
#ifdef HEADROOM_NVJPEG
    if (nvjpeg_) rest = decode_ordinary(rest);
#endif
    if (!rest.empty()) decode_on_cpu(rest);
    return std::ssize(items) - std::ssize(rest);
  }

 private:
  struct Work {
    const Encoded* item;
    std::uint8_t* to;
  };

  [[nodiscard]] Crop crop_of(std::int64_t width, std::int64_t height) const {
    return {width, height, target_.width, target_.height};
  }

  void decode_on_cpu(const std::vector<Work>& works) {
    const std::size_t each = 3 * target_.pixels();
    std::uint8_t* pinned = pixels_.at_least(works.size() * each);
    std::vector<Fit> fits;
    for (const Work& work : works) {
      const std::size_t from = fits.size() * each;
      std::memcpy(pinned + from, decode_here(*work.item).rgb.data(), each);
      fits.push_back({static_cast<std::int64_t>(from), work.to, crop_of(target_.width, target_.height)});
    }
    std::uint8_t* decoded = decoded_.at_least(works.size() * each);
    stream_.upload(decoded, pinned, works.size() * each);
    finish(fits, decoded);
  }

  void finish(const std::vector<Fit>& fits, const std::uint8_t* decoded) {
    const std::size_t bytes = fits.size() * sizeof(Fit);
    void* on_card = fits_on_card_.at_least(bytes);
    stream_.upload(on_card, std::memcpy(fits_.at_least(bytes), fits.data(), bytes), bytes);
    card_->kernel.launch(on_card, fits.size(), decoded, stream_.get());
    stream_.wait();
  }

#ifdef HEADROOM_NVJPEG
  /// The most that a worker decodes on the card at once.
  static constexpr std::int64_t scratch_limit = 24 * MiB;

  static std::int64_t decoded_bytes(const Crop& crop) {
    return (std::int64_t{3} * crop.x.length * crop.y.length + 255) / 256 * 256;
  }

  /// nvJPEG makes up the rest of a file that is cut short, so it only gets those that end as a JPEG must.
  [[nodiscard]] std::optional<Crop> crop_if_ordinary(ByteSpan bytes) const {
    if (!is_jpeg(bytes) || bytes[bytes.size() - 2] != 0xff || bytes.back() != 0xd9) return std::nullopt;
    try {
      const JpegReader header(bytes);
      const Crop crop = crop_of(header.width(), header.height());
      return header.ordinary() && decoded_bytes(crop) <= scratch_limit ? std::optional(crop) : std::nullopt;
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  /// Returns what is left for the CPU.
  std::vector<Work> decode_ordinary(const std::vector<Work>& works) {
    std::vector<Work> rest, group;
    std::vector<Fit> fits;
    std::int64_t bytes = 0;
    const auto flush = [&] {
      std::uint8_t* decoded = decoded_.at_least(std::exchange(bytes, 0));
      std::vector<NvjpegDecoder::Image> images(group.size());
      for (std::size_t i = 0; i < group.size(); ++i) {
        const std::size_t row_bytes = 3 * fits[i].crop.x.length;
        images[i] = {group[i].item->bytes, {.channel = {decoded + fits[i].from}, .pitch = { row_bytes } }};
      }
      if (nvjpeg_->decode(images, stream_)) {
        finish(fits, decoded);
      } else {
        stream_.wait();
        rest.insert(rest.end(), group.begin(), group.end());
      }
      group.clear();
      fits.clear();
    };
    for (const Work& work : works) {
      const std::optional<Crop> crop = crop_if_ordinary(work.item->bytes);
      if (crop && bytes + decoded_bytes(*crop) > scratch_limit) flush();
      (crop ? group : rest).push_back(work);
      if (crop) fits.push_back({std::exchange(bytes, bytes + decoded_bytes(*crop)), work.to, *crop});
    }
    if (!group.empty()) flush();
    return rest;
  }
#endif

  std::shared_ptr<const Card> card_;
  SideStream stream_;
  PinnedScratch labels_, pixels_, fits_;
  DeviceScratch decoded_, fits_on_card_;
#ifdef HEADROOM_NVJPEG
  std::unique_ptr<NvjpegDecoder> nvjpeg_;
#endif
};

inline Decoding gpu_decoding(Store& store, const Target& target, JpegDecoder wanted) {
  check(cudaSetDevice(*target.card));
  const auto card = std::make_shared<Card>(target);
  Decoding decoding{"libjpeg-turbo", 32, [&, card] {
                      check(cudaSetDevice(*target.card));
                      return std::make_unique<GpuDecoder>(store, target, card);
                    }};
  if (wanted == JpegDecoder::libjpeg_turbo) return decoding;
#ifdef HEADROOM_NVJPEG
  decoding.name = "nvjpeg";
  if (card->nvjpeg.emplace(wanted == JpegDecoder::nvjpeg_hardware).hardware) {
    decoding.name = name_of(wanted);
    decoding.images_at_once = 128;
    decoding.workers = 2;  // which fill the engines; each takes a good while to start
  }
#else
  constexpr std::string_view missing =
      "This build has no nvJPEG: run setup.sh again, or install nvidia-nvjpeg and build.";
  if (wanted != JpegDecoder::automatic) throw InputError(std::string(missing));
  store.notes.emplace_back(missing);
#endif
  return decoding;
}

}  // namespace headroom::images

#endif
