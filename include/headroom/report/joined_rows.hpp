// The rows of a comparison, and how each came out.
#pragma once

#include <headroom/report/join.hpp>

namespace headroom::report {

struct JoinedRow {
  const Match* match = nullptr;
  std::vector<const Case*> cases{};              // of each result, or null
  std::vector<std::optional<SpeedUp>> speeds{};  // of each result against the base

  [[nodiscard]] Pair pair(std::size_t side) const { return {cases[0], cases[side], match->same_grid(side)}; }
};

inline std::vector<JoinedRow> rows_of(const Comparison& comparison) {
  std::vector<JoinedRow> rows;
  for (const Match& match : comparison.matches()) {
    for (const auto& cases : match.rows) {
      JoinedRow& row = rows.emplace_back(JoinedRow{&match, cases, {std::nullopt}});
      for (std::size_t side = 1; side < cases.size(); ++side) row.speeds.push_back(row.pair(side).speed());
    }
  }
  return rows;
}

/// How a pair came out, as a table's cell and as the end of a sentence that counts such pairs.
struct Ending {
  std::string_view cell{}, sentence{};
  Tone tone = Tone::plain;
};

inline Ending ending_of(const JoinedRow& row, std::size_t side) {
  if (const auto& speed = row.speeds[side]) {
    constexpr std::array tones{Tone::good, Tone::bad, Tone::plain, Tone::warning, Tone::muted};
    const Verdict verdict = speed->verdict();
    if (verdict != Verdict::slower && row.pair(side).stalled(*speed)) return {"stalls", "slowed by stalls", Tone::bad};
    return {name_of(verdict), speed->low ? name_of(verdict) : "without the samples for an interval",
            tones[static_cast<std::size_t>(verdict)]};
  }
  const Pair pair = row.pair(side);
  if (pair.base == nullptr && pair.other == nullptr) return {};
  if (pair.other == nullptr) return {"only in base", "only in the base", Tone::warning};
  if (pair.base == nullptr && failed(pair.other->status))
    return {"not in base", "not in the base and failed", Tone::bad};
  if (pair.base == nullptr) return {"not in base", "not in the base", Tone::warning};
  if (!pair.same_grid) return {"not comparable", "not comparable (different grids)", Tone::muted};
  if (pair.warm_and_cold()) return {"not comparable", "not comparable (a warm step and a cold epoch)", Tone::muted};
  if (ran(pair.base) == ran(pair.other)) return {};
  if (ran(pair.base)) return {"no longer runs", "no longer running", Tone::bad};
  return {"now runs", "running where the base did not", Tone::good};
}

inline std::optional<std::int64_t> safe_batch(const Match& match, std::size_t side) {
  const Study* study = match.studies[side];
  return study != nullptr && study->advice != nullptr ? study->advice->safe : std::nullopt;
}

}  // namespace headroom::report
