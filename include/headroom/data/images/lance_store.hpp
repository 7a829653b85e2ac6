// A Lance table: on this machine, on S3, or in LanceDB Enterprise.
#pragma once

#include <headroom/data/images/lance_helper.hpp>

#include <mutex>
#include <numeric>

namespace headroom::images {

class LanceStore final : public Store {
 public:
  explicit LanceStore(const Options& options)
      : readers_(options.readers.value_or(options.local() ? 8 : 16)), address_(options.address()), idle_(readers_) {
    std::iota(idle_.begin(), idle_.end(), 0);
    std::optional<S3Access> s3;
    if (!options.enterprise()) {
      // Our own listing says more plainly than Lance would that a key is wrong or a bucket is missing.
      const Location location(options, traffic);
      bool is_table = false;
      location.list_existing([&](const ListedFile& file) { is_table |= is_lance_version(file); });
      if (!is_table) throw input_error("{}: expected a Lance table, which is a folder that holds _versions", address_);
      s3 = location.s3();
    }
    helper_.emplace(options, s3, readers_);
    const Json open{{"do", "open"}, {"images", options.image_columns()}, {"labels", options.label_column}};
    count_ = helper_->ask(0, open).header["count"];
    if (count_ == 0) throw input_error("{}: it holds no rows", address_);
  }

  [[nodiscard]] std::int64_t count() const override { return count_; }
  [[nodiscard]] int readers() const override { return readers_; }
  [[nodiscard]] bool joins(const Rows& rows, std::int64_t /*row*/) const override { return rows.size() < 256; }
  [[nodiscard]] std::string name_of(std::int64_t row) const override {
    return fmt::format("{}, row {}", address_, row);
  }
  [[nodiscard]] bool counts_retries() const override { return false; }
  void cancel() override { helper_->kill(); }

  void read(const Rows& rows, const Emit& emit) override {
    const auto [header, payload] = take(rows);
    ByteSpan rest = bytes_of(payload);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Json &label = header.at("labels").at(i), &size = header.at("sizes").at(i);
      if (label.is_null() || size.is_null()) {
        throw input_error("{}: the {} has no value", name_of(rows[i]), label.is_null() ? "label" : "image");
      }
      emit({payload, rest.first(size.get<std::size_t>()), label, rows[i]});
      rest = rest.subspan(size.get<std::size_t>());
    }
  }

 private:
  /// There is a channel for each reader. One that fails is not used again, as its reader ends.
  LanceHelper::Message take(const Rows& rows) {
    std::unique_lock lock(mutex_);
    const std::size_t channel = idle_.back();
    idle_.pop_back();
    lock.unlock();
    LanceHelper::Message answer = helper_->ask(channel, {{"do", "take"}, {"rows", rows}});
    lock.lock();
    idle_.push_back(channel);
    traffic.bytes += growth(helpers_bytes_, answer.header.at("bytes"));
    traffic.requests += growth(helpers_requests_, answer.header.at("requests"));
    return answer;
  }

  /// The helper sends running totals, which may overtake each other.
  static std::int64_t growth(std::int64_t& seen, std::int64_t total) {
    const std::int64_t before = seen;
    seen = std::max(seen, total);
    return seen - before;
  }

  int readers_;
  std::string address_;
  std::optional<LanceHelper> helper_;
  std::int64_t count_ = 0, helpers_bytes_ = 0, helpers_requests_ = 0;
  std::mutex mutex_;
  std::vector<std::size_t> idle_;
};

}  // namespace headroom::images
