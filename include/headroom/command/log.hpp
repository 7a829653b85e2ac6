// The file that holds the output of one run.
#pragma once

#include <headroom/command/options.hpp>
#include <headroom/config/secrets.hpp>

#include <cstdio>
#include <fstream>

namespace headroom::command {

/// Creates "<workload>-batch-<size>.log", numbered if that is taken.
inline std::filesystem::path create_log(const std::filesystem::path& folder, std::string workload, std::int64_t batch) {
  workload.resize(std::min<std::size_t>(workload.size(), 64));
  std::ranges::replace_if(workload, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  std::filesystem::create_directories(folder);
  for (int run = 1;; ++run) {
    auto path = folder / fmt::format("{}-batch-{}{}.log", workload, batch, run == 1 ? "" : fmt::format("-run-{}", run));
    if (std::FILE* created = std::fopen(path.c_str(), "wx")) {
      std::fclose(created);
      return path;
    }
    if (errno != EEXIST) throw std::system_error(errno, std::generic_category(), "cannot create " + path.string());
  }
}

/// A long log's start, where allocators warn, and its end.
inline std::string read_log(const std::filesystem::path& path) {
  constexpr std::int64_t part = 2 * MiB;
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const std::int64_t size = file ? static_cast<std::int64_t>(file.tellg()) : 0;
  const auto read = [&](std::int64_t from, std::int64_t count) {
    std::string text(count, '\0');
    file.seekg(from).read(text.data(), count);
    return text;
  };
  return size <= 2 * part ? read(0, size) : read(0, part) + '\n' + read(size - part, part);
}

/// A program may echo what it was given, and results get shared.
inline std::string without_given_secrets(std::string text, const Options& options) {
  const Json given = encode(options).flatten(), shown = without_secrets(encode(options)).flatten();
  for (const auto& item : given.items()) {
    if (item.value() == shown[item.key()]) continue;
    const auto &whole = item.value().get_ref<const std::string&>(),
               &hidden = shown[item.key()].get_ref<const std::string&>();
    const std::size_t start = hidden.find("***"), kept = hidden.size() - 3;
    const std::string secret = whole.substr(start, whole.size() - std::min(kept, whole.size()));
    for (std::size_t at = 0; secret.size() >= 4 && (at = text.find(secret, at)) != std::string::npos; at += 3) {
      text.replace(at, secret.size(), "***");
    }
  }
  return text;
}

}  // namespace headroom::command
