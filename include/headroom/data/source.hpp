// Where a case's batches come from.
#pragma once

#include <headroom/data/share.hpp>
#include <headroom/models/convert.hpp>
#include <headroom/result/loading.hpp>

namespace headroom {

/// What a source is to deliver: batches of `items` for `network`, on `device`, with floating tensors in `type`.
struct Feed {
  const Network& network;
  std::int64_t items;
  c10::Device device;
  c10::ScalarType type;
  std::int64_t seed = 0;
  Share share{};  // of the items. The default generators are seeded for each rank, and `seed` is the same for all
  std::optional<std::int64_t> classes{};  // labels must be below it
};

class Source {
 public:
  virtual ~Source() = default;
  virtual Batch next() = 0;
  /// Goes back to the first batch. With `reload`, it is read again when next asked for.
  virtual void rewind(bool reload) = 0;
  [[nodiscard]] virtual std::int64_t batches_per_epoch() const { return 1; }
  /// Whether `next` gives a batch that it has kept, unless told to reload.
  [[nodiscard]] virtual bool resident() const { return false; }

  // The rest are for a source that works ahead.

  /// Waits until it has nothing more to do on the device.
  virtual void settle() {}
  virtual void start_window() {}
  /// Waits until the window has loaded the `items` that it used. What was fetched before it must not flatter the store.
  virtual std::optional<Loading> end_window(std::int64_t /*items*/) { return std::nullopt; }
  [[nodiscard]] virtual std::vector<std::string> notes() const { return {}; }
};

using SourceFactory = std::function<std::unique_ptr<Source>(const Feed&)>;

/// One batch, which stays on the device.
class ResidentSource final : public Source {
 public:
  explicit ResidentSource(std::function<Batch()> load) : load_(std::move(load)) {}

  Batch next() override {
    if (!batch_) batch_ = load_();
    return *batch_;
  }
  void rewind(bool reload) override {
    if (reload) batch_.reset();
  }
  [[nodiscard]] bool resident() const override { return true; }

 private:
  std::function<Batch()> load_;
  std::optional<Batch> batch_;
};

/// The model's own random inputs.
inline std::unique_ptr<Source> synthetic_source(const Feed& feed) {
  return std::make_unique<ResidentSource>(
      [feed] { return convert(feed.network.batch(feed.items, feed.device), feed.type); });
}

}  // namespace headroom
