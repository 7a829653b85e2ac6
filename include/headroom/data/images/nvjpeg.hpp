// JPEG through nvJPEG, in its two ways.
#pragma once

#ifdef HEADROOM_NVJPEG

#include <headroom/data/images/cuda.hpp>
#include <headroom/data/images/store.hpp>

#include <nvjpeg.h>

namespace headroom::images {

/// Whether nvJPEG took an image. Only a lack of memory is thrown.
inline bool accepted(nvjpegStatus_t status) {
  if (status == NVJPEG_STATUS_ALLOCATOR_FAILURE) check(cudaErrorMemoryAllocation);
  return status == NVJPEG_STATUS_SUCCESS;
}

inline void check(nvjpegStatus_t status) {
  if (accepted(status)) return;
  throw input_error(R"(nvJPEG failed with status {}; decoder = "libjpeg-turbo" does without it)",
                    static_cast<int>(status));
}

/// Sets `owned` by one of the library's functions, which give the new object in their last argument.
template <class Handle>
void create(Handle& owned, auto function, auto... arguments) {
  typename Handle::pointer made = nullptr;
  check(function(arguments..., &made));
  owned.reset(made);
}

struct Nvjpeg {
  explicit Nvjpeg(bool on_engines) : hardware(on_engines) {
    nvjpegHandle_t made = nullptr;
    // Without the flag, colour is stretched by repeating it, where libjpeg interpolates.
    const auto status = nvjpegCreateEx(hardware ? NVJPEG_BACKEND_HARDWARE : NVJPEG_BACKEND_DEFAULT, nullptr, nullptr,
                                       NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION, &made);
    if (status == NVJPEG_STATUS_ARCH_MISMATCH && hardware) throw InputError("this card has no JPEG engines");
    check(status);
    handle.reset(made);
    // Or each larger image would replace a buffer, which waits for the whole card.
    check(nvjpegSetDeviceMemoryPadding(2 * MiB, made));
    check(nvjpegSetPinnedMemoryPadding(1 * MiB, made));
  }

  Owned<nvjpegHandle_t, nvjpegDestroy> handle;
  bool hardware;
};

/// One thread's decoder.
class NvjpegDecoder {
 public:
  struct Image {
    ByteSpan bytes;
    nvjpegImage_t rgb;
  };

  virtual ~NvjpegDecoder() = default;
  /// Queues the work. Returns false if it refuses any of the images.
  virtual bool decode(std::span<Image> images, const SideStream& stream) = 0;

 protected:
  using State = Owned<nvjpegJpegState_t, nvjpegJpegStateDestroy>;
};

/// The CPU undoes the entropy coding, and the card does the rest. This takes the least time from a step.
class HybridDecoder final : public NvjpegDecoder {
 public:
  explicit HybridDecoder(nvjpegHandle_t handle) : handle_(handle) {
    create(decoder_, nvjpegDecoderCreate, handle, NVJPEG_BACKEND_HYBRID);
    create(parameters_, nvjpegDecodeParamsCreate, handle);
    check(nvjpegDecodeParamsSetOutputFormat(parameters_.get(), NVJPEG_OUTPUT_RGBI));
    create(on_card_, nvjpegBufferDeviceCreate, handle, nullptr);
    for (Lane& lane : lanes_) {
      create(lane.pinned, nvjpegBufferPinnedCreate, handle, nullptr);
      create(lane.parsed, nvjpegJpegStreamCreate, handle);
      create(lane.state, nvjpegDecoderStateCreate, handle, decoder_.get());
      check(nvjpegStateAttachPinnedBuffer(lane.state.get(), lane.pinned.get()));
      check(nvjpegStateAttachDeviceBuffer(lane.state.get(), on_card_.get()));
    }
  }

  bool decode(std::span<Image> images, const SideStream& stream) override {
    return std::ranges::all_of(
        images, [&](Image& image) { return decode(image, lanes_[turn_++ % lanes_.size()], stream.get()); });
  }

 private:
  /// The CPU fills one while the others wait their turn on a busy card.
  struct Lane {
    Owned<nvjpegBufferPinned_t, nvjpegBufferPinnedDestroy> pinned;
    Owned<nvjpegJpegStream_t, nvjpegJpegStreamDestroy> parsed;
    State state;
    Event sent;
  };

  bool decode(Image& image, Lane& lane, cudaStream_t stream) {
    lane.sent.wait();
    if (!accepted(nvjpegJpegStreamParse(handle_, image.bytes.data(), image.bytes.size(), 0, 0, lane.parsed.get())) ||
        !accepted(
            nvjpegDecodeJpegHost(handle_, decoder_.get(), lane.state.get(), parameters_.get(), lane.parsed.get()))) {
      return false;
    }
    check(nvjpegDecodeJpegTransferToDevice(handle_, decoder_.get(), lane.state.get(), lane.parsed.get(), stream));
    lane.sent.record(stream);
    return accepted(nvjpegDecodeJpegDevice(handle_, decoder_.get(), lane.state.get(), &image.rgb, stream));
  }

  nvjpegHandle_t handle_;
  Owned<nvjpegJpegDecoder_t, nvjpegDecoderDestroy> decoder_;
  Owned<nvjpegDecodeParams_t, nvjpegDecodeParamsDestroy> parameters_;
  Owned<nvjpegBufferDevice_t, nvjpegBufferDeviceDestroy> on_card_;
  std::array<Lane, 4> lanes_;
  std::size_t turn_ = 0;
};

/// The JPEG engines of an A100 or H100. They need little of the CPU, but hold up the step's kernels more.
class EngineDecoder final : public NvjpegDecoder {
 public:
  explicit EngineDecoder(nvjpegHandle_t handle) : handle_(handle) { create(state_, nvjpegJpegStateCreate, handle); }

  bool decode(std::span<Image> images, const SideStream& stream) override {
    std::vector<const unsigned char*> data;
    std::vector<std::size_t> sizes;
    std::vector<nvjpegImage_t> outputs;
    for (const Image& image : images) {
      data.push_back(image.bytes.data());
      sizes.push_back(image.bytes.size());
      outputs.push_back(image.rgb);
    }
    const int count = static_cast<int>(images.size());
    if (ready_for_ != count) check(nvjpegDecodeBatchedInitialize(handle_, state_.get(), count, 1, NVJPEG_OUTPUT_RGBI));
    const bool done =
        accepted(nvjpegDecodeBatched(handle_, state_.get(), data.data(), sizes.data(), outputs.data(), stream.get()));
    ready_for_ = done ? count : 0;
    return done;
  }

 private:
  nvjpegHandle_t handle_;
  State state_;
  int ready_for_ = 0;
};

}  // namespace headroom::images

#endif
