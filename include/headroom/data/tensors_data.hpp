// [data] type = "tensors": a safetensors file whose entries 0, 1, … are the arguments of `forward`, items first.
#pragma once

#include <headroom/config/schema.hpp>
#include <headroom/data/source.hpp>
#include <headroom/data/stored_tensors.hpp>

namespace headroom {

/// Takes the items in order, and round again. Ranks take a batch each in turn.
class TensorsSource final : public Source {
 public:
  TensorsSource(const std::filesystem::path& path, const Feed& feed) : file_(path), feed_(feed) {
    const auto& stored = file_.tensors();
    for (std::size_t index = 0; index < std::max<std::size_t>(stored.size(), 1); ++index) {
      const auto found = stored.find(std::to_string(index));
      if (found == stored.end()) {
        throw InputError(fmt::format("{}: no entry \"{}\"; the entries must be named 0, 1, …", path.string(), index));
      }
      const Tensor& column = columns_.emplace_back(view_of(found->second, path));
      if (column.dim() == 0 || column.size(0) == 0 || column.size(0) != columns_[0].size(0)) {
        throw InputError(fmt::format("{}: entry {} has the shape [{}]; all must start with the same number of items",
                                     path.string(), index, fmt::join(column.sizes(), ", ")));
      }
    }
  }

  Batch next() override {
    const std::int64_t first = position_ + feed_.share.rank * feed_.items;
    const Tensor items = at::arange(first, first + feed_.items).remainder_(count());
    position_ = (position_ + feed_.share.ranks * feed_.items) % count();
    Batch batch;
    for (const Tensor& column : columns_) batch.push_back(column.index_select(0, items).to(feed_.device));
    return convert(std::move(batch), feed_.type);
  }

  void rewind(bool /*reload*/) override { position_ = 0; }
  [[nodiscard]] std::int64_t batches_per_epoch() const override {
    return (feed_.share.of(count()) + feed_.items - 1) / feed_.items;
  }

 private:
  [[nodiscard]] std::int64_t count() const { return columns_[0].size(0); }

  SafetensorsFile file_;
  Feed feed_;
  std::vector<Tensor> columns_;
  std::int64_t position_ = 0;
};

struct TensorsData {
  static constexpr std::string_view type = "tensors";

  struct Options {
    Path path{};
    HEADROOM_FIELDS(path)

    void check() const { expect(!path.value.empty(), "path", "a safetensors file", path); }
  };

  static std::vector<Sample> samples(const Options& options) {
    if (!std::filesystem::is_regular_file(options.path.value))
      throw FieldError("path", "no such file: " + options.path.text());
    return {Sample{}};
  }

  static std::unique_ptr<Source> open(const Options& options, const Sample& /*sample*/, const Feed& feed) {
    return std::make_unique<TensorsSource>(options.path.value, feed);
  }
};

}  // namespace headroom
