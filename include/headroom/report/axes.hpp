// What tells the cases of a result apart.
#pragma once

#include <headroom/report/study.hpp>

#include <set>

namespace headroom::report {

using Keys = std::set<std::string, std::less<>>;

inline Keys varying_keys(const auto& studies) {
  Keys keys;
  for (const Study* each : studies) {
    for_differences(studies.front()->facets, each->facets, [&](const std::string& key) { keys.insert(key); });
  }
  return keys;
}

inline const std::string& workload_of(const Study* study) { return study->subject->workload; }

/// Where many of a model's options differ, as in a file of convolutions, they would not fit a table. Each set of them
/// then gets a number, as the facet "variant", and the returned section spells them out.
inline Section number_variants(const std::vector<Study*>& studies) {
  constexpr std::size_t most_options = 4;
  Index variants;
  for (const std::vector<Study*>& workload : group_by(studies, workload_of)) {
    Keys options = varying_keys(workload);
    std::erase_if(options, [](const std::string& key) { return !key.starts_with(option_prefix); });
    if (options.size() <= most_options) continue;
    for (Study* study : workload) {
      std::vector<std::string> parts;
      for (const auto& [key, value] : study->facets) {
        if (options.contains(key)) parts.push_back(facet_text(key, value));
      }
      const std::size_t number = 1 + variants(fmt::format("{}", fmt::join(parts, ", ")));
      study->facets.insert(study->facets.begin() + 1, {"variant", std::to_string(number)});
    }
  }
  List list;
  for (const std::string& each : variants.keys)
    list.items.push_back({fmt::format("variant={}: {}", list.items.size() + 1, each)});
  Section section{"Variants"};
  section.add(std::move(list));
  return section;
}

/// The keys that differ among some studies.
class Axes {
 public:
  explicit Axes(const std::vector<const Study*>& studies) {
    // Workloads differ in their models as a matter of course, so a model's keys count only within one.
    Keys varying;
    for (const auto& workload : group_by(studies, workload_of)) {
      const bool numbered = !workload.front()->at("variant").empty();
      for (const std::string& key : varying_keys(workload)) {
        if (!numbered || !key.starts_with(option_prefix)) varying.insert(key);
      }
      for (const std::string& key : varying_keys(std::array{studies.front(), workload.front()})) {
        if (key != "model" && !key.starts_with(option_prefix)) varying.insert(key);
      }
    }
    const Case* first = nullptr;
    for (const Study* each : studies) {
      for (const Facet& facet : each->facets) {
        if (!varying.empty() && varying.erase(facet.key) > 0) keys.push_back(facet.key);
      }
      for (const Case* measured : each->cases) {
        if (first == nullptr) first = measured;
        batches = batches || size_of(measured) != size_of(first);
      }
    }
  }

  [[nodiscard]] bool has(std::string_view key) const { return std::ranges::count(keys, key) > 0; }

  /// For a table that names `key` even where it has only one value.
  [[nodiscard]] Axes with(const std::string& key) const {
    Axes more = *this;
    if (!has(key)) more.keys.push_back(key);
    return more;
  }

  [[nodiscard]] Axes without(std::initializer_list<std::string_view> dropped) const {
    Axes rest = *this;
    std::erase_if(rest.keys, [&](const std::string& key) { return std::ranges::find(dropped, key) != dropped.end(); });
    return rest;
  }

  /// Equal for studies that are at the same place on every axis.
  [[nodiscard]] std::string place(const Study& study) const {
    std::string text;
    for (const std::string& key : keys) text += key_from(study.at(key));
    return text;
  }

  /// Empty where there is no axis.
  [[nodiscard]] std::string label(const Study& study) const {
    std::string text;
    for (const std::string& key : keys) {
      if (!study.at(key).empty()) text += (text.empty() ? "" : " ") + facet_text(key, study.at(key));
    }
    return text;
  }

  [[nodiscard]] std::string name(const Study& study) const {
    const std::string text = label(study);
    return text.empty() ? study.subject->workload : text;
  }

  [[nodiscard]] std::string name(const Point& point) const {
    return name(*point.study) + (batches ? " at batch " + batch_text(*point.measured) : "");
  }

  /// A column for each axis, of `value_at(row, key)`.
  void add_columns(Table& table, const auto& rows, const auto& value_at) const {
    for (const std::string& key : keys.empty() && !batches ? std::vector<std::string>{"workload"} : keys) {
      table.add({title_of(key), Role::label}, rows, [&](const auto& row) { return value_at(row, key); });
    }
  }

  std::vector<std::string> keys;
  bool batches = false;  // whether the batch differs too
};

}  // namespace headroom::report
