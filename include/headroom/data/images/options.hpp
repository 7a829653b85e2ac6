// The keys of [data] for stores of labelled images.
#pragma once

#include <headroom/config/settings.hpp>

namespace headroom::images {

enum class Format { images, parquet, lance };
constexpr auto names_of(Format /*tag*/) { return std::to_array<std::string_view>({"images", "parquet", "lance"}); }

enum class JpegDecoder { automatic, nvjpeg, nvjpeg_hardware, libjpeg_turbo };
constexpr auto names_of(JpegDecoder /*tag*/) {
  return std::to_array<std::string_view>({"auto", "nvjpeg", "nvjpeg-hardware", "libjpeg-turbo"});
}

inline constexpr std::string_view s3_scheme = "s3://", enterprise_scheme = "db://";

struct Options {
  Format format = Format::images;
  Path path{};
  std::optional<int> workers{}, readers{};
  JpegDecoder decoder = JpegDecoder::automatic;
  bool shuffle = false;
  std::int64_t shuffle_block = 256;
  double timeout = 10;  // seconds for which a request may stall
  int retries = 5;
  bool instance_role = false, anonymous = false;
  std::optional<std::string> image_column{};
  std::string label_column = "label";
  std::optional<std::string> host{}, region{};  // of LanceDB Enterprise

  [[nodiscard]] bool on_s3() const { return path.text().starts_with(s3_scheme); }
  [[nodiscard]] bool enterprise() const { return path.text().starts_with(enterprise_scheme); }
  [[nodiscard]] bool local() const { return !on_s3() && !enterprise(); }

  /// As messages show it.
  [[nodiscard]] std::string address() const {
    std::error_code unreadable;  // opening it gives the cause
    std::string text = local() ? weakly_canonical(path.value, unreadable).string() : "";
    if (text.empty()) text = path.text();
    while (text.size() > 1 && text.ends_with('/')) text.pop_back();
    return text;
  }

  /// The usual names, and then Hugging Face's.
  [[nodiscard]] std::vector<std::string> image_columns() const {
    if (image_column) return {*image_column};
    return {"image_bytes", "image"};
  }

  void check() const {
    check_path();
    expect(workers.value_or(1) >= 1 && workers <= 256, "workers", "an integer from 1 to 256", workers);
    expect(readers.value_or(1) >= 1 && readers <= 512, "readers", "an integer from 1 to 512", readers);
    expect(shuffle_block >= 1 && shuffle_block <= 65536, "shuffle_block", "an integer from 1 to 65536", shuffle_block);
    expect(timeout >= 1 && timeout <= 3600, "timeout", "seconds from 1 to 3600", timeout);
    expect(retries >= 0 && retries <= 100, "retries", "an integer from 0 to 100", retries);
    expect(!(instance_role && anonymous), "anonymous", "either anonymous or instance_role", anonymous);
  }

 private:
  void check_path() const {
    const std::string text = path.text();
    const std::size_t scheme = text.find("://");
    const std::string rest = scheme == std::string::npos ? "" : text.substr(scheme + 3);
    const std::size_t slash = rest.find('/');
    if (rest.substr(0, slash).find_first_of(":@") != std::string::npos) {
      throw FieldError("path", "keys and ports do not belong in an address; they come from the environment");
    }
    const bool lance = format == Format::lance;
    const bool names_table = lance && enterprise() && slash != std::string::npos && slash + 1 < rest.size();
    expect(scheme == std::string::npos ? !text.empty() : !rest.empty() && slash != 0 && (on_s3() || names_table),
           "path", lance ? "a local path, s3://bucket/key or db://database/table" : "a local path or s3://bucket/key",
           path);
  }
};

/// The keys that one format takes.
template <Format which>
struct OptionsOf : Options {
  OptionsOf() { format = which; }

  static void fields(auto& self, auto&& visit) {
    HEADROOM_VISIT_FIELDS(path, workers, readers, decoder, shuffle, shuffle_block, timeout, retries, instance_role,
                          anonymous)
    if constexpr (which != Format::images) {
      HEADROOM_VISIT_FIELDS(image_column, label_column)
    }
    if constexpr (which == Format::lance) {
      HEADROOM_VISIT_FIELDS(host, region)
    }
  }
};

}  // namespace headroom::images
