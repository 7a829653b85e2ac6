// [data] type = "images", "parquet" and "lance": labelled images, streamed from a store. Link headroom::images.
#pragma once

#include <headroom/config/schema.hpp>
#include <headroom/data/images/module.hpp>
#include <headroom/data/source.hpp>
#include <headroom/measure/timeline.hpp>

#include <deque>

namespace headroom {

/// Lends tensors to a loader, and hands them on when they are full.
class ImageSource final : public Source {
 public:
  ImageSource(const images::Options& options, const Feed& feed)
      : feed_(feed),
        shape_(image_shape(feed)),
        local_(options.local()),
        store_(images::stores().open(options)),
        loader_(images::loaders().open(*store_, options, target())) {}

  Batch next() override {
    if (!std::exchange(replay_, false)) {
      last_.clear();
      while (filling_.size() < depth) provide();
      loader_->take();
      last_ = std::move(filling_.front());
      filling_.pop_front();
      ++taken_;
    }
    return last_;
  }

  void rewind(bool reload) override {
    replay_ = !reload && taken_ == 1;
    if (replay_) return;
    loader_->restart();
    filling_.clear();
    taken_ = 0;
  }

  [[nodiscard]] std::int64_t batches_per_epoch() const override {
    return (feed_.share.of(store_->count()) + feed_.items - 1) / feed_.items;
  }
  void settle() override { loader_->settle(); }

  void start_window() override {
    if (replay_) rewind(true);  // that batch was read before the window
    before_ = loader_->counts();
  }

  std::optional<Loading> end_window(std::int64_t items) override {
    loader_->restock(before_, items);
    Loading loading = loader_->counts();
    loading.add(before_, -1);
    return loading;
  }

  [[nodiscard]] std::vector<std::string> notes() const override {
    std::vector<std::string> notes = store_->notes;
    if (local_)
      notes.emplace_back("Local files that fit in memory are read from the system's page cache, not the disk.");
    return notes;
  }

 private:
  static constexpr std::size_t depth = 3;  // one batch for the step, and two being made meanwhile

  static std::vector<std::int64_t> image_shape(const Feed& feed) {
    const Batch own = feed.network.batch(1, feed.device);
    if (own.size() != 2 || own[0].dim() != 4 || own[0].size(1) != 3 || !own[0].is_floating_point() ||
        own[1].dim() != 1 || own[1].scalar_type() != at::kLong) {
      throw InputError("this data is for a model that takes images, [3, height, width], and an int64 label for each");
    }
    return {feed.items, 3, own[0].size(2), own[0].size(3)};
  }

  [[nodiscard]] images::Target target() const {
    // torchvision's ToTensor and Normalize with ImageNet's statistics, worked out once for every byte.
    const auto column = [](std::initializer_list<float> values) { return at::tensor(values).view({3, 1}); };
    const Tensor levels =
        ((at::arange(256, at::kFloat) / 255 - column({0.485F, 0.456F, 0.406F})) / column({0.229F, 0.224F, 0.225F}))
            .to(feed_.type);
    const auto* bytes = static_cast<const std::uint8_t*>(levels.const_data_ptr());
    return {.items = feed_.items,
            .height = shape_[2],
            .width = shape_[3],
            .element_bytes = levels.itemsize(),
            .levels = {bytes, bytes + levels.nbytes()},
            .card = feed_.device.is_cuda() ? std::optional<int>(feed_.device.index()) : std::nullopt,
            .seed = feed_.seed,
            .share = feed_.share,
            .classes = feed_.classes};
  }

  /// A batch is used again once nobody else holds it. A CUDA graph keeps its first for good.
  void provide() {
    const auto unshared = [](const Tensor& each) { return each.use_count() == 1 && each.storage().use_count() == 1; };
    auto free = std::ranges::find_if(pool_, [&](const Batch& batch) { return std::ranges::all_of(batch, unshared); });
    if (free == pool_.end()) {
      const auto on_device = at::device(feed_.device);
      free = pool_.insert(
          free, {at::empty(shape_, on_device.dtype(feed_.type)), at::empty({feed_.items}, on_device.dtype(at::kLong))});
    }
    synchronize(feed_.device);  // the loader writes from other streams
    const Batch& batch = filling_.emplace_back(*free);
    loader_->provide({static_cast<std::uint8_t*>(batch[0].data_ptr()), batch[1].data_ptr<std::int64_t>()});
  }

  Feed feed_;
  std::vector<std::int64_t> shape_;
  bool local_, replay_ = false;
  std::int64_t taken_ = 0;
  Loading before_;
  std::vector<Batch> pool_;
  std::deque<Batch> filling_;
  Batch last_;
  std::unique_ptr<images::Store> store_;
  std::unique_ptr<images::Loader> loader_;  // last, so that it stops before what it uses goes
};

template <images::Format format>
struct ImageData {
  static constexpr std::string_view type = name_of(format);
  using Options = images::OptionsOf<format>;

  static std::vector<Sample> samples(const Options& /*options*/) { return {Sample{}}; }

  static void expect_present(const Options& options) {
    if (options.local() && !std::filesystem::exists(options.path.value)) throw images::nothing_at(options.address());
  }

  static std::unique_ptr<Source> open(const Options& options, const Sample& /*sample*/, const Feed& feed) {
    return std::make_unique<ImageSource>(options, feed);
  }
};

using ImagesData = ImageData<images::Format::images>;
using ParquetData = ImageData<images::Format::parquet>;
using LanceData = ImageData<images::Format::lance>;

}  // namespace headroom
