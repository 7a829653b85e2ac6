// Ranges of a file, joined into one file for Arrow to read.
#pragma once

#include <headroom/data/images/location.hpp>

#include <cstring>
#include <future>

namespace headroom::images {

class RangedFile final : public arrow::io::RandomAccessFile {
 public:
  struct Range {
    std::int64_t first, end;
  };

  /// The whole file, of which only what is asked for is fetched.
  RangedFile(const Location& location, ListedFile file) : location_(location), file_(std::move(file)) {
    add_part({0, file_.size});
  }

  /// For reading in order. On S3, parts are fetched ahead and side by side, which hides the latency without holding
  /// whole ranges. For a local file, the kernel reads ahead.
  RangedFile(const Location& location, ListedFile file, const std::vector<Range>& ranges)
      : location_(location), file_(std::move(file)), ahead_(location.s3().has_value()) {
    const std::int64_t step = ahead_ ? part_bytes : file_.size;
    for (const auto [first, end] : ranges) {
      for (std::int64_t at = first; at < end; at += step) add_part({at, std::min(at + step, end)});
    }
    if (ahead_) fetch_from(0);
  }

  arrow::Result<std::int64_t> Read(std::int64_t count, void* out) override {
    count = std::clamp<std::int64_t>(size_ - position_, 0, count);
    for (std::int64_t done = 0; done < count;) {
      const Buffer bytes = next_bytes(count - done);
      std::memcpy(static_cast<char*>(out) + done, bytes->data(), bytes->size());
      done += bytes->size();
    }
    return count;
  }

  arrow::Result<Buffer> Read(std::int64_t count) override {
    count = std::clamp<std::int64_t>(size_ - position_, 0, count);
    Buffer bytes = check(arrow::AllocateBuffer(count, arrow::system_memory_pool()));
    check(Read(count, bytes->mutable_data()));
    return bytes;
  }

  arrow::Status Seek(std::int64_t position) override {
    position_ = position;
    return {};
  }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Result<std::int64_t> GetSize() override { return size_; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

 private:
  static constexpr std::int64_t part_bytes = 2 * MiB;
  static constexpr std::size_t parts_ahead = 8;

  struct Part {
    std::int64_t position, offset, length;  // in this file, and in the stored one
    std::shared_future<Buffer> bytes{};
  };

  void add_part(Range range) {
    parts_.push_back({size_, range.first, range.end - range.first});
    size_ += range.end - range.first;
  }

  void fetch_from(std::size_t index) {
    for (Part& part : std::span(parts_).subspan(index, std::min(parts_ahead, parts_.size() - index))) {
      if (part.bytes.valid()) continue;
      part.bytes = std::async(std::launch::async, [this, offset = part.offset, length = part.length] {
        return location_.read(file_, offset, length);
      });
    }
    if (index > 0) parts_[index - 1].bytes = {};
  }

  /// From one to `wanted` bytes.
  Buffer next_bytes(std::int64_t wanted) {
    const std::size_t index = std::ranges::upper_bound(parts_, position_, {}, &Part::position) - parts_.begin() - 1;
    const Part& part = parts_.at(index);
    const std::int64_t within = position_ - part.position, count = std::min(wanted, part.length - within);
    position_ += count;
    if (!ahead_) return location_.read(file_, part.offset + within, count);
    fetch_from(index);
    return arrow::SliceBuffer(part.bytes.get(), within, count);
  }

  const Location& location_;
  ListedFile file_;
  bool ahead_ = false;
  std::int64_t size_ = 0, position_ = 0;
  std::vector<Part> parts_;  // last, so that its fetches end before the rest goes
};

}  // namespace headroom::images
