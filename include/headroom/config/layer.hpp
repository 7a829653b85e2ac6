// The keys of an experiment file, a workload or a --set, each with where it was written, and how they override.
#pragma once

#include <headroom/config/schema.hpp>

#include <toml++/toml.h>

#include <filesystem>
#include <sstream>

namespace headroom {

struct Entry {
  Json value;
  std::string where;             // "exp.toml:4:13"
  std::filesystem::path folder;  // that a path in it is relative to
  bool shared = false;           // given once for all [[data]] tables, not all of which need have such a key

  [[nodiscard]] InputError error(std::string_view key, std::string_view problem) const {
    return InputError(fmt::format("{}: {}: {}", where, key, problem));
  }
};

/// By dotted key, at most two deep: "precision", "model.hidden".
using Entries = std::map<std::string, Entry>;

inline constexpr auto table_names =
    std::to_array<std::string_view>({"model", "sweep", "data", "optimizer", "memory", "timing", "parallel", "roots"});

struct Layer {
  Entries entries{};
  std::vector<Entries> data{};  // one for each [[data]] table; a single [data] is among `entries`
};

namespace detail {
inline Json json_of(const toml::node& node) {
  if (const auto* table = node.as_table()) {
    Json object = Json::object();
    for (const auto& [key, value] : *table) object[std::string(key.str())] = json_of(value);
    return object;
  }
  if (const auto* array = node.as_array()) {
    Json list = Json::array();
    for (const auto& item : *array) list.push_back(json_of(item));
    return list;
  }
  return node.visit([]<class Node>(const Node& value) -> Json {
    if constexpr (toml::is_number<Node> || toml::is_boolean<Node> || toml::is_string<Node>) {
      return *value;
    } else {
      return (std::ostringstream() << value).str();
    }
  });
}

/// Text that has lost its quotes: `f32`, or `[f32,bf16]`.
inline Json bare_words(const std::string& text) {
  if (!text.starts_with('[') || text.find_first_of("[]{}\"'", 1) != text.size() - 1 || !text.ends_with(']'))
    return text;
  Json words = Json::array();
  std::istringstream list(text.substr(1, text.size() - 2));
  for (std::string word; std::getline(list >> std::ws, word, ',');) {
    words.push_back(word.erase(word.find_last_not_of(' ') + 1));
  }
  return words;
}

inline void override_entries(Entries& base, const Entries& over) {
  for (const std::string_view table : table_names) {
    const std::string type_key = fmt::format("{}.type", table);
    const Json before = base.contains(type_key) ? base.at(type_key).value : Json(default_type(table));
    if (!over.contains(type_key) || before == Json("") ||
        same_name(json_text(before), json_text(over.at(type_key).value)))
      continue;
    std::erase_if(base, [&](const auto& each) { return each.first.starts_with(fmt::format("{}.", table)); });
  }
  for (const auto& [key, entry] : over) {
    Json value = entry.value;
    if (base.contains(key) && base.at(key).value.is_object() && value.is_object()) {
      (value = base.at(key).value).update(entry.value, true);
    }
    base.insert_or_assign(key, Entry{value, entry.where, entry.folder, entry.shared});
  }
}
}  // namespace detail

/// Reads layers from one source of TOML.
struct LayerReader {
  std::string source;
  std::filesystem::path folder;
  bool has_lines = true;

  [[nodiscard]] Entry entry(const toml::node& node) const {
    const auto& at = node.source().begin;
    return {detail::json_of(node), has_lines ? fmt::format("{}:{}:{}", source, at.line, at.column) : source, folder};
  }

  [[nodiscard]] Layer read(const toml::table& table) const {
    Layer layer;
    for (const auto& [key, node] : table) {
      const std::string name(key.str());
      if (name == "data" && node.is_array_of_tables()) {
        for (const auto& each : *node.as_array()) add_table(layer.data.emplace_back(), name, each);
      } else if (std::ranges::find(table_names, name) != table_names.end()) {
        add_table(layer.entries, name, node);
      } else {
        layer.entries.emplace(name, entry(node));
      }
    }
    // Only a list has `batch`.
    if (const auto batch = layer.entries.find("sweep.batch"); batch != layer.entries.end()) {
      layer.entries.emplace("sweep.type", Entry{"list", batch->second.where, folder});
    }
    return layer;
  }

 private:
  void add_table(Entries& entries, const std::string& name, const toml::node& node) const {
    if (!node.is_table()) {
      const Entry seen = entry(node);
      throw seen.error(name, unexpected(fmt::format("a [{}] table", name), seen.value).problem);
    }
    for (const auto& [key, value] : *node.as_table())
      entries.emplace(fmt::format("{}.{}", name, key.str()), entry(value));
  }
};

/// `over` wins key by key, and drops the keys of a table whose type it changes.
inline Layer overridden(Layer base, const Layer& over) {
  const auto in_data = [](const auto& each) { return each.first.starts_with("data."); };
  if (!over.data.empty()) {
    std::erase_if(base.entries, in_data);
    base.data = over.data;
  }
  if (over.entries.contains("data.type")) base.data.clear();
  Entries rest = over.entries;
  if (!base.data.empty()) {
    Entries for_data;
    std::ranges::copy_if(over.entries, std::inserter(for_data, for_data.end()), in_data);
    for (auto& [key, entry] : for_data) entry.shared = true;
    for (Entries& table : base.data) detail::override_entries(table, for_data);
    std::erase_if(rest, in_data);
  }
  detail::override_entries(base.entries, rest);
  return base;
}

/// `key=value`, where the value is TOML or else bare words, as a shell leaves them once it has taken the quotes.
inline Layer layer_of_assignment(const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  const LayerReader reader{"--set " + assignment.substr(0, equals), {}, false};
  if (equals == std::string::npos) throw InputError(reader.source + ": expected key=value");
  try {
    try {
      return reader.read(toml::parse(assignment));
    } catch (const toml::parse_error&) {
      const Json words = detail::bare_words(assignment.substr(equals + 1));
      return reader.read(toml::parse(assignment.substr(0, equals + 1) + json_text(words)));
    }
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format("{}: {}", reader.source, error.description()));
  }
}

}  // namespace headroom
