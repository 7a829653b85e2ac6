// Cases on several ranks: what they reach together, and what communication costs them.
#pragma once

#include <headroom/report/case_columns.hpp>

namespace headroom::report {

inline bool has_ranks(const std::vector<Point>& points) {
  return std::ranges::any_of(points, [](const Point& point) { return point.measured->backend.has_value(); });
}

/// Of the timed window, by sums, since epochs have no step times.
inline Figure exposed_share(const Case* measured) {
  if (!ran(measured) || !measured->exposed_communication_ms || !(measured->window_s > 0)) return std::nullopt;
  double ms = 0;
  for (const double each : measured->exposed_communication_ms->samples) ms += each;
  return ms / 1e3 / *measured->window_s;
}

inline Section scaling_section(std::vector<Point> points, const Axes& axes) {
  Section section{"Across ranks"};
  if (!has_ranks(points)) return section;
  std::erase_if(points, [](const Point& point) { return point.measured->purpose == Purpose::probe; });
  if (points.empty()) return section;
  Table table{.caption =
                  "Batch is each rank's, items/s the total, and memory the worst rank's. Efficiency is a rank's "
                  "throughput against that with the fewest ranks. Exposed is the communication in a step that the "
                  "backward pass did not hide."};
  CaseColumns columns(table, points, axes.with("ranks"));
  columns.add_batch();
  columns.add("status", Role::word, status_text);
  columns.add_rate("items/s", &Case::items_per_s);
  columns.add("efficiency", Role::number, [](const Case* each) {
    return ran(each) && each->scaling ? percent_text(each->scaling->efficiency) : "";
  });
  columns.add_time("step", Role::number, &Case::step_ms);
  columns.add_time("exposed", Role::number, &Case::exposed_communication_ms);
  columns.add_peak("process", &Memory::process_bytes);
  columns.add("worst rank", Role::number, [](const Case* each) { return count_text(each->worst_rank); });
  columns.add("over", Role::detail, [](const Case* each) { return each->backend.value_or(""); });
  section.blocks.emplace_back(std::move(table));
  return section;
}

inline void add_scaling_findings(List& findings, const std::vector<Point>& points, const Axes& axes) {
  std::map<std::pair<std::int64_t, std::int64_t>, std::vector<double>> speed_ups;
  std::vector<std::string> held_back;
  for (const Point& point : points) {
    const Case& each = *point.measured;
    if (ran(&each) && each.scaling) {
      const auto more = static_cast<double>(each.ranks) / static_cast<double>(each.scaling->base_ranks);
      speed_ups[{each.ranks, each.scaling->base_ranks}].push_back(each.scaling->efficiency * more);
    }
    if (const Figure share = exposed_share(&each); share >= 0.1) {
      held_back.push_back(fmt::format("{} ({} of the time)", axes.with("ranks").name(point), percent_text(share)));
    }
  }
  for (const auto& [ranks, ratios] : speed_ups) {
    findings.items.push_back({fmt::format("{} ranks have {} the throughput of {}, over {} where both ran.", ranks.first,
                                          range_text(ratios), ranks.second, counted(ratios.size(), "case"))});
  }
  if (held_back.empty()) return;
  findings.items.push_back(
      {fmt::format("Held back by communication: {}. A larger batch or accumulation would help.", some_of(held_back)),
       Tone::warning});
}

}  // namespace headroom::report
