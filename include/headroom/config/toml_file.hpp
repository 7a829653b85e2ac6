// Parses an experiment file, and refuses one whose shape would take unbounded time or stack to read.
#pragma once

#include <headroom/config/text_file.hpp>

#include <toml++/toml.h>

namespace headroom {

inline constexpr std::int64_t experiment_file_limit = 1 * MiB;

namespace detail {

inline constexpr std::size_t toml_entry_limit = 1000, toml_depth_limit = 64;

/// toml++ recurses on the parts of a dotted key, and has no limit of its own for them.
inline void refuse_long_keys(std::string_view text, const std::string& name) {
  std::size_t line = 1, dots = 0;
  for (const char letter : text) {
    line += letter == '\n' ? 1 : 0;
    dots = letter == '\n' || letter == ',' ? 0 : dots + (letter == '.' ? 1 : 0);
    if (dots > toml_entry_limit) {
      throw InputError(fmt::format("{}:{}: a key or value has over {} dots", name, line, toml_entry_limit));
    }
  }
}

inline void check_toml_shape(const toml::node& node, const std::string& name, std::size_t depth = 0) {
  const auto expect_at_most = [&](std::size_t count, std::size_t limit, std::string_view what) {
    if (count <= limit) return;
    throw InputError(fmt::format("{}:{}: the limit is {} {}", name, node.source().begin.line, limit, what));
  };
  expect_at_most(depth, toml_depth_limit, "levels of nesting");
  if (const auto* table = node.as_table()) {
    expect_at_most(table->size(), toml_entry_limit, "keys in a table");
    if (const auto* data = table->get_as<toml::array>("data"); data != nullptr && data->is_array_of_tables()) {
      expect_at_most(data->size(), toml_entry_limit, "[[data]] tables");
    }
    for (const auto& [key, value] : *table) check_toml_shape(value, name, depth + 1);
  } else if (const auto* array = node.as_array()) {
    for (const toml::node& item : *array) check_toml_shape(item, name, depth + 1);
  }
}

/// toml++ takes unquoted text for a malformed number or boolean, and says so.
inline std::string_view quoting_hint(std::string_view text, const toml::parse_error& error) {
  for (auto line = error.source().begin.line; line > 1; --line) text.remove_prefix(text.find('\n') + 1);
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.find('#')));
  const bool unquoted = line.find('=') != std::string::npos && line.find_first_of("\"'") == std::string::npos;
  const bool repeated = error.description().find("redefine") != std::string::npos;
  return unquoted && !repeated ? R"(; text goes in straight quotes, as in key = "text")" : "";
}

inline toml::table parse_toml(const std::filesystem::path& file) {
  const std::string text = read_text_file(file, experiment_file_limit, "an experiment file");
  refuse_long_keys(text, file.string());
  try {
    toml::table document = toml::parse(text);
    check_toml_shape(document, file.string());
    return document;
  } catch (const toml::parse_error& error) {
    const auto& at = error.source().begin;
    throw InputError(fmt::format("{}:{}:{}: {}{}", file.string(), at.line, at.column, error.description(),
                                 quoting_hint(text, error)));
  }
}

}  // namespace detail
}  // namespace headroom
