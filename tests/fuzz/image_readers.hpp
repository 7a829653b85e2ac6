// What the fuzzer runs of the image path. The codecs are the system's, so only our own code guides it.
#pragma once

#include <headroom/data/images/aws_profile.hpp>
#include <headroom/data/images/decoder.hpp>
#include <headroom/data/images/file_filter.hpp>
#include <headroom/data/images/hidden.hpp>

#include <zlib.h>

namespace headroom::fuzz {

inline std::string content_of(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// Or nearly every change to a PNG would end at its chunk's checksum.
inline void mend_checksums(std::vector<std::uint8_t>& png) {
  for (std::size_t at = 8, length = 0; at + 12 <= png.size(); at += length + 12) {
    length = 0;
    for (std::size_t i = 0; i < 4; ++i) length = length << 8 | png[at + i];
    if (length > png.size() - at - 12) return;
    const auto crc = crc32_z(0, &png[at + 4], length + 4);
    for (std::size_t i = 0; i < 4; ++i) png[at + 8 + length + i] = static_cast<std::uint8_t>(crc >> (24 - 8 * i));
  }
}

inline void read_image(const std::filesystem::path& file) {
  const std::string text = content_of(file);
  std::vector<std::uint8_t> bytes(text.begin(), text.end());
  if (images::is_png(bytes)) mend_checksums(bytes);
  if (images::is_jpeg(bytes)) static_cast<void>(images::JpegReader(bytes).ordinary());
  images::Picture picture;
  detail::reading(file.string(), [&] { images::decode_image(bytes, picture); });
  images::Resizer().fit(picture, 7, 5);
}

/// The input is the width and height of an image, and of its target. One colour must stay that colour.
inline void resize_image(const std::filesystem::path& file) {
  std::array<std::uint16_t, 4> sizes{};
  content_of(file).copy(reinterpret_cast<char*>(sizes.data()), sizeof sizes);
  const auto [width, height, to_width, to_height] = sizes;
  constexpr std::int64_t most = 1 << 16;
  if (std::ranges::min(sizes) == 0 || std::max(std::int64_t{width} * height, std::int64_t{to_width} * to_height) > most)
    return;
  images::Picture picture{width, height, std::vector<std::uint8_t>(3 * width * height, 254)};
  images::Resizer resizer;
  const images::Picture& fitted = resizer.fit(picture, to_width, to_height);
  if (std::ranges::count(fitted.rgb, 254) != 3 * to_width * to_height) std::abort();
}

/// It only reads the file, and calls nobody.
inline void read_profile(const std::filesystem::path& file) {
  setenv("AWS_CONFIG_FILE", file.c_str(), 1);
  setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", 1);
  const images::AwsProfile profile;
  static_cast<void>(profile.uses_instance_role());
  images::hidden(profile.endpoint() + profile.region(), images::login_in(profile.endpoint()));
}

/// It only reads the address, and opens nothing.
inline void read_address(const std::filesystem::path& file) {
  const std::string path = content_of(file);
  images::FileFilter({".jpg"}).takes(path);
  const auto options = decode<images::OptionsOf<images::Format::lance>>(Json{{"path", path}});
  if (!options.local() && options.address().size() <= images::s3_scheme.size()) std::abort();
}

}  // namespace headroom::fuzz
