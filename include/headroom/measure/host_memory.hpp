// The host's memory, as Linux reports it.
#pragma once

#include <headroom/config/settings.hpp>

#include <unistd.h>

#include <fstream>
#include <limits>

namespace headroom::host {

/// The number after `label` in a file of labelled lines; with no label, the file's first.
inline std::optional<std::int64_t> read_number(const std::filesystem::path& file, std::string_view label = "") {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(label)) continue;
    char* end = nullptr;
    const std::int64_t number = std::strtoll(line.c_str() + label.size(), &end, 10);
    return end == line.c_str() + label.size() ? std::nullopt : std::optional(number);
  }
  return std::nullopt;
}

inline std::int64_t resident_bytes(pid_t process = getpid()) {
  return KiB * read_number(fmt::format("/proc/{}/status", process), "VmRSS:").value_or(0);
}
inline std::int64_t peak_resident_bytes() { return KiB * read_number("/proc/self/status", "VmHWM:").value_or(0); }
inline void reset_peak_resident() { std::ofstream("/proc/self/clear_refs") << '5'; }

/// What can still be taken before the kernel kills something: the machine's, or less under a container's limit.
inline std::int64_t available_bytes() {
  std::int64_t available = KiB * read_number("/proc/meminfo", "MemAvailable:").value_or(0);
  const auto honour = [&](const std::filesystem::path& root, std::filesystem::path group, const char* limit_file,
                          const char* usage_file, const char* cache_label) {
    for (;; group = group.parent_path()) {
      const auto folder = root / group.relative_path();
      if (const auto limit = read_number(folder / limit_file), usage = read_number(folder / usage_file);
          limit && usage) {
        const std::int64_t droppable = read_number(folder / "memory.stat", cache_label).value_or(0);
        available = std::min(available, *limit - std::max<std::int64_t>(*usage - droppable, 0));
      }
      if (!group.has_relative_path()) break;
    }
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string group = line.substr(line.find(':', line.find(':') + 1) + 1);
    if (line.starts_with("0::")) {
      honour("/sys/fs/cgroup", group, "memory.max", "memory.current", "inactive_file ");
    } else if (line.find(":memory:") != std::string::npos) {
      honour("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file ");
    }
  }
  return std::max<std::int64_t>(available, 0);
}

/// The budget of a process that already holds `held`. A twentieth is left, as the kernel's figure is an estimate.
inline std::int64_t budget_bytes(const MemoryOptions& options, std::int64_t held, std::int64_t sharers = 1) {
  return options.budget_within(held + available_bytes() / 20 * 19 / sharers);
}

}  // namespace headroom::host
