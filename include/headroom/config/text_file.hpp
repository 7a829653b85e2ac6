// Reads a text file as people save it, up to a limit.
#pragma once

#include <headroom/config/bytes.hpp>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>

namespace headroom {

/// `kind`, such as "an experiment file", is for the message. It reads no further than the limit, even from a pipe.
/// `inspect` sees each block as it is read, and may refuse the file with an InputError.
inline std::string read_text_file(const std::filesystem::path& file, std::int64_t limit, std::string_view kind,
                                  const std::function<void(std::string_view)>& inspect = {}) try {
  const auto unreadable = [](int code) { return InputError(fmt::format("cannot read it: {}", std::strerror(code))); };
  const auto too_long = [&] { return InputError(fmt::format("{} is at most {}", kind, Bytes{limit}.text())); };
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw unreadable(errno);
  if (is_directory(file)) throw unreadable(EISDIR);
  const auto size = is_regular_file(file) ? static_cast<std::int64_t>(file_size(file)) : limit;
  if (size > limit) throw too_long();
  std::string text, buffer(64 * KiB, '\0');
  text.reserve(size);
  while (stream) {
    const std::string_view block(buffer.data(), stream.read(buffer.data(), std::ssize(buffer)).gcount());
    if (stream.bad()) throw unreadable(errno);
    if (std::ssize(text) + std::ssize(block) > limit) throw too_long();
    text += block;
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
      throw InputError("it is UTF-16; save it as UTF-8");
    if (inspect) inspect(block);
  }
  if (text.find('\n') == std::string::npos && text.find('\r') < text.find_last_not_of('\r')) {
    throw InputError("expected lines that end in LF or CRLF, saw CR alone");
  }
  return text;
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", file.string(), error.what()));
}

}  // namespace headroom
