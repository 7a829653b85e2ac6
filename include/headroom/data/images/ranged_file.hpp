// A file as Arrow reads it, fetched in parts. The parts of a range that is announced are fetched ahead and side by
// side, which hides a store's latency without holding the whole range.
#pragma once

#include <headroom/data/images/location.hpp>

#include <cstring>
#include <future>

namespace headroom::images {

class RangedFile final : public arrow::io::RandomAccessFile {
 public:
  RangedFile(const Location& location, std::string name, std::int64_t size)
      : location_(location), name_(std::move(name)), size_(size) {}

  /// The bytes from `first` to `end` are about to be read, in order. For a local file, the kernel reads ahead.
  void announce(std::int64_t first, std::int64_t end) {
    if (location_.s3()) fetch_ahead(ranges_.emplace_back(first, std::min(end, size_)), first);
  }

  arrow::Result<std::int64_t> Read(std::int64_t count, void* out) override {
    count = std::clamp<std::int64_t>(size_ - position_, 0, count);
    for (std::int64_t done = 0; done < count;) {
      const Buffer bytes = bytes_from(position_, count - done);
      const std::int64_t used = std::min(bytes->size(), count - done);
      std::memcpy(static_cast<char*>(out) + done, bytes->data(), used);
      done += used;
      position_ += used;
    }
    return count;
  }

  arrow::Result<Buffer> Read(std::int64_t count) override {
    count = std::clamp<std::int64_t>(size_ - position_, 0, count);
    if (ranges_.empty()) return location_.read(name_, size_, std::exchange(position_, position_ + count), count);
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
  static constexpr std::int64_t part_bytes = 2 * MiB, parts_ahead = 8;

  struct Range {
    Range(std::int64_t from, std::int64_t to) : first(from), end(to) {}
    std::int64_t first, end;
    std::map<std::int64_t, std::shared_future<Buffer>> parts;  // by their offset
  };

  void fetch_ahead(Range& range, std::int64_t position) {
    const std::int64_t current = position - (position - range.first) % part_bytes;
    range.parts.erase(range.parts.begin(), range.parts.lower_bound(current));
    for (std::int64_t at = current; at < std::min(range.end, current + parts_ahead * part_bytes); at += part_bytes) {
      if (range.parts.contains(at)) continue;
      range.parts[at] = std::async(std::launch::async, [this, at, length = std::min(part_bytes, range.end - at)] {
        return location_.read(name_, size_, at, length);
      });
    }
  }

  /// At least one byte.
  Buffer bytes_from(std::int64_t position, std::int64_t wanted) {
    for (Range& range : ranges_) {
      if (position < range.first || position >= range.end) continue;
      fetch_ahead(range, position);
      const auto& [offset, part] = *range.parts.begin();
      return arrow::SliceBuffer(part.get(), position - offset);
    }
    return location_.read(name_, size_, position, wanted);
  }

  const Location& location_;
  std::string name_;
  std::int64_t size_, position_ = 0;
  std::vector<Range> ranges_;  // last, so that its fetches end before the rest goes
};

}  // namespace headroom::images
