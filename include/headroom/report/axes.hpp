// What tells the cases of a result apart. Precision, kernels, a model's option and the rest are all handled as keys.
#pragma once

#include <headroom/report/figures.hpp>
#include <headroom/report/group.hpp>

#include <functional>
#include <set>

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

inline std::pair<std::int64_t, std::int64_t> size_of(const Case* measured) {
  return {measured->batch, measured->micro_batches};
}

/// A subject, with all that its result holds on it.
struct Study {
  const Subject* subject = nullptr;
  Facets facets{};
  double voxels = 0;                 // 0 where the input is not a grid
  std::vector<const Case*> cases{};  // by batch
  const Recommendation* advice = nullptr;
  std::vector<const Verification*> checks{};

  [[nodiscard]] const std::string& at(std::string_view key) const { return value_of(facets, key); }
  [[nodiscard]] bool searched() const { return advice != nullptr && advice->sweep != "list"; }

  /// Recommending the only size that was listed would be noise, and without a model no size is known to fit.
  [[nodiscard]] bool advises() const {
    return advice != nullptr && advice->mode != "load" &&
           (searched() || cases.size() > 1 || advice->effective_batch || advice->failed);
  }
};

/// The grid of each sample. A case that failed early does not know it, but another of the same sample may.
class Grids {
 public:
  explicit Grids(const Result& result) {
    for (const Case& each : result.cases) {
      if (each.input && !each.input->shape.empty()) shapes_.try_emplace(key(each), each.input->shape);
    }
  }

  std::vector<std::int64_t> operator()(const Subject& subject) const {
    if (const auto found = shapes_.find(key(subject)); found != shapes_.end()) return found->second;
    const Json grid = option(subject);
    const bool sizes = grid.is_array() && std::all_of(grid.begin(), grid.end(), std::mem_fn(&Json::is_number_integer));
    return sizes ? grid.get<std::vector<std::int64_t>>() : std::vector<std::int64_t>{};
  }

 private:
  static Json option(const Subject& subject) {
    return subject.options.contains("grid") ? subject.options["grid"] : Json();
  }

  static std::string key(const Subject& subject) {
    return key_from(subject.workload, subject.data, subject.sample.value_or(""), value_text(option(subject)));
  }

  std::unordered_map<std::string, std::vector<std::int64_t>> shapes_;
};

inline std::vector<Study> studies_of(const Result& result) {
  const Grids grids(result);
  std::vector<Study> studies;
  Index index;
  std::size_t last = 0;
  const auto study_of = [&](const Subject& subject) -> Study& {
    if (!studies.empty() && *studies[last].subject == subject) return studies[last];
    const std::vector<std::int64_t> grid = grids(subject);
    Study study{.subject = &subject, .facets = facets_of(subject, grid), .voxels = grid.empty() ? 0.0 : 1.0};
    for (const std::int64_t size : grid) study.voxels *= static_cast<double>(size);
    std::vector<std::string> parts;
    for (const Facet& facet : study.facets) parts.push_back(key_from(facet.key, facet.value));
    std::ranges::sort(parts);
    last = index(fmt::format("{}", fmt::join(parts, "")));
    if (last == studies.size()) studies.push_back(std::move(study));
    return studies[last];
  };
  for (const Case& each : result.cases) study_of(each).cases.push_back(&each);
  for (const Recommendation& each : result.recommendations) study_of(each).advice = &each;
  for (const Verification& each : result.verifications) study_of(each).checks.push_back(&each);
  for (Study& study : studies) std::ranges::stable_sort(study.cases, {}, size_of);
  return studies;
}

/// A case in its study.
struct Point {
  const Study* study = nullptr;
  const Case* measured = nullptr;
};

inline std::vector<Point> points_of(const std::vector<Study>& studies) {
  std::vector<Point> points;
  for (const Study& study : studies) {
    for (const Case* each : study.cases) points.push_back({&study, each});
  }
  return points;
}

inline const Case* case_at(const Point* point) { return point != nullptr ? point->measured : nullptr; }

/// "64", or "64 × 4" where a step accumulates four batches.
inline std::string batch_text(const Case& measured) {
  const std::string batch = std::to_string(measured.batch);
  return measured.micro_batches == 1 ? batch : fmt::format("{} × {}", batch, measured.micro_batches);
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
