// What ranks need of c10d, without its headers, which not every LibTorch has.
#pragma once

#include <headroom/config/settings.hpp>
#include <headroom/measure/peers.hpp>
#include <headroom/ranks/launch.hpp>

namespace headroom::ranks {

/// How long the runners of one launch wait to hear from each other at the start, and for rank 0 later.
inline constexpr std::chrono::seconds launch_patience{300};

/// Values that all runners of a launch can read and write.
class Board {
 public:
  virtual ~Board() = default;
  virtual void write(const std::string& key, const Json& value) = 0;
  /// Null for a key that nobody has written.
  virtual Json read(const std::string& key) = 0;
};

/// Where one rank finds the others of its case.
struct Seat {
  Share share{};
  std::optional<Launch> launch{};
  std::string meeting{};  // a prefix of keys in the launch's store or, without a launch, a file
};

class Transport {
 public:
  virtual ~Transport() = default;
  /// How to get what this build lacks for ranks on such a device.
  [[nodiscard]] virtual std::optional<std::string> missing(bool on_card) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Peers> peers(const Seat& seat, c10::Device device,
                                                     const Settings& settings) const = 0;
  /// Runs no tensor op and starts no thread.
  [[nodiscard]] virtual std::unique_ptr<Board> board(const Launch& launch) const = 0;
  /// Serves the launch's store from a thread, for as long as the process lives.
  virtual void serve(const Launch& launch) const = 0;
};

inline constexpr std::string_view how_to_get_ranks =
    "build against a LibTorch that has c10d, with Gloo's headers (libgloo-dev) or NCCL's";

/// `transport` is null in a build without c10d.
inline std::optional<std::string> missing_backend(const Transport* transport, bool on_card) {
  return transport != nullptr ? transport->missing(on_card) : std::string(how_to_get_ranks);
}

constexpr std::string_view backend_name(bool on_card) { return on_card ? "nccl" : "gloo"; }

}  // namespace headroom::ranks
