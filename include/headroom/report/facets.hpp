// A subject as keys and values, so that precision, kernels, a model's option and the rest are all handled alike.
#pragma once

#include <headroom/result/case.hpp>

namespace headroom::report {

struct Facet {
  std::string key, value;
};
using Facets = std::vector<Facet>;

inline constexpr std::string_view option_prefix = "model.";

/// Empty where the key is absent.
inline const std::string& value_of(const Facets& facets, std::string_view key) {
  static const std::string absent;
  const auto found = std::ranges::find(facets, key, &Facet::key);
  return found == facets.end() ? absent : found->value;
}

/// Calls `visit(key)` for each key whose values differ.
inline void for_differences(const Facets& a, const Facets& b, const auto& visit) {
  const bool same_keys = std::ranges::equal(a, b, {}, &Facet::key, &Facet::key);
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i].value != (same_keys ? b[i].value : value_of(b, a[i].key))) visit(a[i].key);
  }
  for (std::size_t i = 0; !same_keys && i < b.size(); ++i) {
    if (!b[i].value.empty() && std::ranges::find(a, b[i].key, &Facet::key) == a.end()) visit(b[i].key);
  }
}

/// Equal values have equal text, however a file spelt their numbers or ordered their keys.
inline std::string value_text(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_integer()) return std::to_string(value.get<std::int64_t>());
  if (value.is_number()) return fmt::format("{}", value.get<double>());
  if (!value.is_structured()) return json_text(value);
  std::vector<std::string> parts;
  for (const auto& item : value.items()) {
    if (value.is_array()) parts.push_back(value_text(item.value()));
    if (value.is_object() && !item.value().is_null()) parts.push_back(item.key() + "=" + value_text(item.value()));
  }
  if (value.is_array()) return fmt::format("[{}]", fmt::join(parts, ", "));
  std::ranges::sort(parts);
  return fmt::format("{{{}}}", fmt::join(parts, ", "));
}

inline Facets facets_of(const Subject& subject, const std::vector<std::int64_t>& grid) {
  Facets facets;
  facets.reserve(10 + subject.options.size() + subject.settings.size());
  facets.push_back({"workload", subject.workload});
  facets.push_back({"model", subject.model});
  facets.push_back({"sample", subject.sample.value_or("")});
  facets.push_back({"grid", fmt::format("{}", fmt::join(grid, "×"))});
  for (const auto& option : subject.options.items()) {
    if (option.key() == "grid" && !grid.empty()) continue;
    facets.push_back({std::string(option_prefix) + option.key(), value_text(option.value())});
  }
  // The keys of a data source go with it, so that a local store and a remote one can stand side by side.
  std::string data = subject.data;
  for (const auto& setting : subject.settings.items()) {
    const std::string value = value_text(setting.value());
    if (!setting.key().starts_with("data.")) {
      facets.push_back({setting.key(), value});
    } else if (!value.empty()) {
      data += fmt::format(" {}={}", setting.key().substr(setting.key().find('.') + 1), value);
    }
  }
  facets.push_back({"data", data});
  facets.push_back({"precision", subject.precision});
  facets.push_back({"kernels", subject.kernels});
  facets.push_back({"mode", subject.mode});
  facets.push_back({"device", subject.device});
  facets.push_back({"ranks", std::to_string(subject.ranks)});
  return facets;
}

inline std::string title_of(std::string_view key) {
  return std::string(key.starts_with(option_prefix) ? key.substr(option_prefix.size()) : key);
}

/// "f32", but "hidden=256", since 256 alone would say nothing.
inline std::string facet_text(std::string_view key, const std::string& value) {
  constexpr auto plain = std::to_array<std::string_view>(
      {"workload", "model", "sample", "grid", "data", "precision", "kernels", "mode", "device"});
  return std::ranges::find(plain, key) != plain.end() ? value : fmt::format("{}={}", title_of(key), value);
}

}  // namespace headroom::report
