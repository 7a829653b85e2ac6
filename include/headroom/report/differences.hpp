// What else differs between two results, and so may be behind their ratios.
#pragma once

#include <headroom/report/join.hpp>

namespace headroom::report {

/// A clause on the model's options that differ behind the ratios, or nothing.
inline std::string model_caveat(const Comparison& comparison, std::size_t side) {
  Index options;
  for (const Match& match : comparison.matches()) {
    if (match.studies[0] == nullptr || match.studies[side] == nullptr || !match.same_grid(side)) continue;
    for (const std::string& key : Comparison::differences(*match.studies[0], *match.studies[side])) {
      if (key.starts_with(option_prefix)) options(title_of(key));
    }
  }
  return options.keys.empty() ? "" : fmt::format(", but the models differ in {}", some_of(options.keys));
}

/// The first pair of cases whose budgets are over 1% apart, as on a card that something else was using.
inline std::optional<Difference> budget_difference(const Comparison& comparison, std::size_t side) {
  for (const Match& match : comparison.matches()) {
    for (const auto& row : match.rows) {
      if (row[0] == nullptr || row[side] == nullptr) continue;
      const auto was = row[0]->memory.budget_bytes, is = row[side]->memory.budget_bytes;
      if (std::abs(ratio(is, was).value_or(1) - 1) > 0.01)
        return Difference{"The budget", bytes_text(was), bytes_text(is)};
    }
  }
  return std::nullopt;
}

/// What differs between the base and another result, beside the device.
inline void add_differences(List& list, const Comparison& comparison, std::size_t side) {
  std::vector<Difference> found, settings;
  const Result &base = comparison.result(0), &other = comparison.result(side);
  for (const Match& match : comparison.matches()) {
    const Study *was = match.studies[0], *is = match.studies[side];
    if (was == nullptr || is == nullptr) continue;
    for (const std::string& key : Comparison::differences(*was, *is)) {
      found.push_back({key, was->at(key), is->at(key), key == "grid" ? was->at("sample") : is->at("workload")});
    }
    std::ranges::move(comparison.setting_differences(match, side), std::back_inserter(settings));
  }
  if (!is_published(base) && !is_published(other)) {
    const Facets was = versions_of(base.machine), is = versions_of(other.machine);
    for_differences(was, is,
                    [&](const std::string& key) { found.push_back({key, value_of(was, key), value_of(is, key), ""}); });
  }
  std::ranges::move(settings, std::back_inserter(found));
  if (const auto budget = budget_difference(comparison, side)) found.push_back(*budget);
  for (const auto& alike :
       group_by(found, [](const Difference& each) { return key_from(each.key, each.was, each.is); })) {
    Index where;
    for (const Difference& each : alike) where(each.where);
    const Difference& first = alike.front();
    const auto shown = [](const std::string& value) { return value.empty() ? "not set" : value; };
    list.items.push_back({fmt::format("{}{}: {} in {}, but {} in {}.", first.key,
                                      first.where.empty() ? "" : " of " + some_of(where.keys), shown(first.was),
                                      comparison.name(0), shown(first.is), comparison.name(side)),
                          Tone::warning});
  }
}

}  // namespace headroom::report
