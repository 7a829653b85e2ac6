// Numbered rows, each an encoded image with its label.
#pragma once

#include <headroom/data/images/options.hpp>
#include <headroom/data/input_file.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <span>

namespace headroom::images {

using detail::input_error;
using ByteSpan = std::span<const std::uint8_t>;
using Rows = std::vector<std::int64_t>;

inline InputError nothing_at(std::string_view address) {
  return input_error("{}: there is nothing there; `runner data EXPERIMENT` makes the published data set", address);
}

struct Encoded {
  std::shared_ptr<const void> owner{};  // of the bytes
  ByteSpan bytes{};
  std::int64_t label = 0, row = 0;
};

/// Takes the rows of a read in the order asked for. It blocks while they are not yet wanted, and may throw.
using Emit = std::function<void(Encoded)>;

struct Traffic {
  std::atomic<std::int64_t> bytes = 0, requests = 0, retries = 0;
  std::atomic<bool> cancelled = false;  // nothing more is to be retried
};

/// Any number of threads may read at once. A failure is an InputError that names the object.
class Store {
 public:
  virtual ~Store() = default;
  [[nodiscard]] virtual std::int64_t count() const = 0;
  /// How many reads to have under way.
  [[nodiscard]] virtual int readers() const = 0;
  /// Whether `row` is better read along with `rows`, which is not empty, than by itself.
  [[nodiscard]] virtual bool joins(const Rows& rows, std::int64_t row) const = 0;
  virtual void read(const Rows& rows, const Emit& emit) = 0;
  [[nodiscard]] virtual std::string name_of(std::int64_t row) const = 0;
  [[nodiscard]] virtual bool counts_retries() const { return true; }
  /// Lets the reads under way fail soon. The store is of no use afterwards.
  virtual void cancel() { traffic.cancelled = true; }

  Traffic traffic;
  std::vector<std::string> notes;
};

}  // namespace headroom::images
