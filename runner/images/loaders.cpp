#include <headroom/data/images/gpu_decoder.hpp>
#include <headroom/data/images/pipeline.hpp>

namespace headroom::images {
namespace {

std::unique_ptr<Loader> open(Store& store, const Options& options, const Target& target) {
  return std::make_unique<Pipeline>(store, options, target, [&](const Target& kept) {
#ifdef HEADROOM_CUDA
    if (kept.card) return gpu_decoding(store, kept, options.decoder);
#else
    if (kept.card) throw InputError("this build cannot load images onto a card: NVRTC and its header were not found");
#endif
    if (options.decoder == JpegDecoder::nvjpeg || options.decoder == JpegDecoder::nvjpeg_hardware) {
      throw input_error(R"(decoder = "{}" needs a GPU)", name_of(options.decoder));
    }
    return cpu_decoding(store, kept);
  });
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const LoaderFunctions headroom_loaders{open};

}  // namespace headroom::images
