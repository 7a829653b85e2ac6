// Reads the small files that people write by hand.
#pragma once

#include <headroom/config/bytes.hpp>

#include <cstring>
#include <filesystem>
#include <fstream>

namespace headroom {

/// `kind`, such as "an experiment file", is for the message. It reads no further than the limit, even from a pipe.
inline std::string read_text_file(const std::filesystem::path& file, std::int64_t limit, std::string_view kind) {
  const auto error = [&](std::string_view cause) { return InputError(fmt::format("{}: {}", file.string(), cause)); };
  std::ifstream stream(file, std::ios::binary);
  if (!stream || std::filesystem::is_directory(file)) {
    throw error(fmt::format("cannot read it: {}", std::strerror(stream ? EISDIR : errno)));
  }
  std::string text;
  for (std::array<char, 4 * KiB> block{}; stream && std::ssize(text) <= limit;) {
    text.append(block.data(), stream.read(block.data(), block.size()).gcount());
  }
  if (stream.bad()) throw error(fmt::format("cannot read it: {}", std::strerror(errno)));
  if (std::ssize(text) > limit) throw error(fmt::format("{} is at most {}", kind, Bytes{limit}.text()));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) throw error("it is UTF-16; save it as UTF-8");
  if (text.find('\n') == std::string::npos && text.find('\r') < text.find_last_not_of('\r')) {
    throw error("expected lines that end in LF or CRLF, saw CR alone");
  }
  return text;
}

}  // namespace headroom
