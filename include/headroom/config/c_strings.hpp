#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace headroom {

/// A null-ended list, as `posix_spawn` takes its arguments and environment. It points into `strings`.
inline std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace headroom
