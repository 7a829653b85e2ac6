// [roots] names the places that data paths start from, so that one --set moves many sources, or turns them on.
#pragma once

#include <headroom/config/layer.hpp>

namespace headroom {

inline constexpr std::string_view roots_prefix = "roots.";

/// A root that --set misspells would leave its sources out as if it had not been given.
inline void expect_known_roots(const Entries& set, const Entries& file) {
  std::vector<std::string> valid;
  for (const auto& [key, entry] : file) {
    if (key.starts_with(roots_prefix)) valid.push_back(key.substr(roots_prefix.size()));
  }
  for (const auto& [key, entry] : set) {
    if (!key.starts_with(roots_prefix) || file.contains(key)) continue;
    throw entry.error(
        key, valid.empty() ? "the file has no [roots]" : fmt::format("unknown key; valid: {}", fmt::join(valid, ", ")));
  }
}

/// Replaces the `{name}` that starts a table's data path. Returns the key of its root if that is empty.
inline std::optional<std::string> expand_root(Entries& table, const Entries& roots) {
  const auto path = table.find("data.path");
  if (path == table.end() || !path->second.value.is_string()) return std::nullopt;
  const std::string text = path->second.value;
  const std::size_t end = text.find('}');
  if (!text.starts_with('{') || end == std::string::npos) return std::nullopt;
  const std::string name = text.substr(1, end - 1);
  std::string key = std::string(roots_prefix) + name;
  if (!roots.contains(key)) throw path->second.error("data.path", fmt::format("[roots] has no \"{}\"", name));
  const Entry& root = roots.at(key);
  if (!root.value.is_string()) throw root.error(key, unexpected("a path or an address", root.value).problem);
  std::string start = root.value;
  if (start.empty()) return key;
  if (start.ends_with('/')) start.pop_back();
  path->second = {start + text.substr(end + 1), root.where, root.folder};
  return std::nullopt;
}

/// Takes [roots] out of `layer`, and with it each [[data]] table whose root is empty. Returns a note for each such
/// root.
inline std::vector<std::string> apply_roots(Layer& layer) {
  const Entries roots = layer.entries;
  std::erase_if(layer.entries, [](const auto& each) { return each.first.starts_with(roots_prefix); });
  std::map<std::string, std::size_t> left_out;
  std::optional<std::string> empty = expand_root(layer.entries, roots);
  std::vector<Entries> kept;
  for (Entries& table : layer.data) {
    empty = expand_root(table, roots);
    if (empty) {
      ++left_out[*empty];
    } else {
      kept.push_back(std::move(table));
    }
  }
  if (empty && kept.empty()) throw roots.at(*empty).error(*empty, "it is empty, which leaves no data source");
  layer.data = std::move(kept);
  std::vector<std::string> notes;
  notes.reserve(left_out.size());
  for (const auto& [key, count] : left_out) {
    notes.push_back(fmt::format("Left out until {} is set: {} data source{}.", key, count, count == 1 ? "" : "s"));
  }
  return notes;
}

}  // namespace headroom
