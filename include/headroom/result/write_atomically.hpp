// Replaces a file in one step.
#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

namespace headroom {

namespace detail {
struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

inline bool write_all(std::FILE* file, std::string_view text) {
  return file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size() && std::fflush(file) == 0;
}
}  // namespace detail

/// Whatever happens, `path` holds either its old content or all of `text`. A failure is a std::system_error.
inline void write_atomically(const std::filesystem::path& path, std::string_view text) {
  const auto failure = [&](int code) {
    return std::system_error(code, std::generic_category(), fmt::format("cannot write {}", path.string()));
  };
  if (exists(path) && !is_regular_file(path)) {  // renaming would replace the device or pipe itself
    const detail::OpenFile file(std::fopen(path.c_str(), "wbe"));
    if (!detail::write_all(file.get(), text)) throw failure(errno);
    return;
  }
  const std::filesystem::path target = weakly_canonical(path);  // a link stays a link
  const std::string temporary = fmt::format("{}.{}.tmp", target.string(), ::gettid());
  const detail::OpenFile file(std::fopen(temporary.c_str(), "wbe"));
  if (!detail::write_all(file.get(), text) || ::fsync(::fileno(file.get())) != 0 ||
      std::rename(temporary.c_str(), target.c_str()) != 0) {
    const int code = errno;
    std::remove(temporary.c_str());
    throw failure(code);
  }
}

}  // namespace headroom
