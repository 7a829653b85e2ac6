// A comparison as CSV.
#pragma once

#include <headroom/report/csv.hpp>
#include <headroom/report/joined_rows.hpp>

namespace headroom::report {

/// One result's part of a row of CSV.
struct CsvSide {
  std::string name{};
  std::optional<Status> status{};
  std::optional<std::int64_t> peak_bytes{}, safe{};
  Figure step_ms{}, epoch_s{};
  HEADROOM_FIELDS(name, status, peak_bytes, safe, step_ms, epoch_s)
};

/// A row for each case and each result after the base.
inline std::string comparison_csv(const Comparison& comparison) {
  Csv csv;
  const auto add_row = [&](const JoinedRow& row, std::size_t side) {
    const Pair pair = row.pair(side);
    const Case& measured = *(pair.base != nullptr ? pair.base : pair.other);
    csv.put<Subject>("", measured);
    csv.put("batch", measured.batch);
    csv.put("micro_batches", measured.micro_batches);
    for (const std::size_t each : {std::size_t{0}, side}) {
      const Case* own = row.cases[each];
      csv.put(
          each == 0 ? "base" : "other",
          CsvSide{comparison.name(each), own != nullptr ? std::optional(own->status) : std::nullopt, peak_bytes(own),
                  safe_batch(*row.match, each), median_of(own, &Case::step_ms), median_of(own, &Case::epoch_s)});
    }
    const SpeedUp speed = row.speeds[side].value_or(SpeedUp{});
    csv.put("memory_ratio", pair.memory());
    csv.put("speed_up", speed.ratio, row.speeds[side].has_value());
    csv.put("speed_up_low", speed.low);
    csv.put("speed_up_high", speed.high);
    csv.put("verdict", std::string(ending_of(row, side).cell));
    const Study *was = row.match->studies[0], *is = row.match->studies[side];
    csv.put("differences",
            was != nullptr && is != nullptr ? Comparison::differences(*was, *is) : std::vector<std::string>{});
    csv.end_row();
  };
  const Case blank;
  const Match nothing{.studies = {nullptr, nullptr}};
  add_row({&nothing, {&blank, &blank}, {std::nullopt, std::nullopt}}, 1);
  for (const JoinedRow& row : rows_of(comparison)) {
    for (std::size_t side = 1; side < comparison.size(); ++side) {
      if (row.cases[0] != nullptr || row.cases[side] != nullptr) add_row(row, side);
    }
  }
  return csv.text();
}

}  // namespace headroom::report
