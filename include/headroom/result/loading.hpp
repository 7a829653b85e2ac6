// What a store and its pipeline did during a timed window.
#pragma once

#include <headroom/config/fields.hpp>

namespace headroom {

enum class Limit { model, reading, decoding };
constexpr auto names_of(Limit /*tag*/) { return std::to_array<std::string_view>({"model", "reading", "decoding"}); }

struct Loading {
  Limit limit = Limit::model;
  double read_wait_s = 0, decode_wait_s = 0;
  std::int64_t images = 0, image_bytes = 0;  // that came from the store, and their size while still encoded
  std::int64_t bytes = 0, requests = 0;      // that were asked of the store
  std::optional<std::int64_t> retries{};     // empty where the store's client does not tell
  std::int64_t gpu_decoded = 0, cpu_decoded = 0;
  std::string decoder{};  // nvjpeg-hardware | nvjpeg | libjpeg-turbo
  int workers = 0, readers = 0;
  HEADROOM_FIELDS(limit, read_wait_s, decode_wait_s, images, image_bytes, bytes, requests, retries, gpu_decoded,
                  cpu_decoded, decoder, workers, readers)

  /// Adds the counts of `other`, or with a `sign` of -1 takes them away.
  void add(const Loading& other, int sign = 1) {
    for (const auto time : {&Loading::read_wait_s, &Loading::decode_wait_s}) this->*time += sign * other.*time;
    for (const auto count : {&Loading::images, &Loading::image_bytes, &Loading::bytes, &Loading::requests,
                             &Loading::gpu_decoded, &Loading::cpu_decoded}) {
      this->*count += sign * other.*count;
    }
    if (retries) *retries += sign * other.retries.value_or(0);
  }

  /// Behind slow decoders the images pile up, so that no step waits for the store. Behind a slow store, a step still
  /// waits for the last of its images to be decoded. So a minor share of the wait is enough to blame the store.
  void find_limit(double window_s, bool with_model) {
    constexpr double negligible = 0.02, minor = 0.25;
    const double wait_s = read_wait_s + decode_wait_s;
    limit = with_model && wait_s < negligible * window_s ? Limit::model
            : read_wait_s >= minor * wait_s              ? Limit::reading
                                                         : Limit::decoding;
  }
};

}  // namespace headroom
