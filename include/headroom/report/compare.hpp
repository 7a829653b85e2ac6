// The report on a comparison: the answer, the tables, and then the conditions.
#pragma once

#include <headroom/report/comparison_csv.hpp>
#include <headroom/report/differences.hpp>
#include <headroom/report/format.hpp>
#include <headroom/report/gates.hpp>

namespace headroom {
namespace report {

inline Text summary_of(const Comparison& comparison, const std::vector<JoinedRow>& rows, std::size_t side) {
  constexpr double notable_rise = 1.05;
  std::vector<double> speeds, throughputs, peaks, processes;
  std::vector<std::string> endings;
  for (const JoinedRow& row : rows) {
    const Pair pair = row.pair(side);
    if (const auto& speed = row.speeds[side]) {
      speeds.push_back(speed->ratio);
      if (const Figure stalled = pair.stalled(*speed)) throughputs.push_back(*stalled);
    }
    if (const Figure peak = pair.memory()) {
      peaks.push_back(*peak);
      if (const Figure process = pair.process_memory(); process > notable_rise * std::max(1.0, *peak))
        processes.push_back(*process);
    }
    if (const Ending ending = ending_of(row, side); !ending.cell.empty()) endings.emplace_back(ending.sentence);
  }
  std::vector<std::string> claims, counts;
  if (!speeds.empty()) claims.push_back(fmt::format("is {} as fast", range_text(speeds)));
  if (!throughputs.empty())
    claims.push_back(fmt::format("has {} the throughput where it stalls", range_text(throughputs)));
  if (!peaks.empty()) claims.push_back(fmt::format("takes {} the memory", range_text(peaks)));
  if (!processes.empty())
    claims.push_back(fmt::format("holds up to {} the process memory", ratio_text(std::ranges::max(processes))));
  for (const auto& alike : group_by(endings, std::identity{}))
    counts.push_back(fmt::format("{} {}", alike.size(), alike.front()));
  return {fmt::format("{} {}, against the base, {}{}.{}", comparison.name(side),
                      claims.empty() ? "has no figure to compare" : some_of(claims), comparison.name(0),
                      model_caveat(comparison, side),
                      counts.empty() ? "" : fmt::format(" Cases: {}.", fmt::join(counts, ", ")))};
}

inline void add_gate_outcome(Section& answer, const GateOutcome& outcome) {
  std::vector<std::string> checked;
  for (const auto& [count, noun] : {std::pair{outcome.times, "time"}, std::pair{outcome.peaks, "memory peak"},
                                    std::pair{outcome.batches, "safe batch size"}}) {
    if (count > 0) checked.push_back(counted(count, noun));
  }
  answer.blocks.emplace_back(outcome.passed()
                                 ? Text{fmt::format("The gates pass, on {}.", some_of(checked)), Tone::good}
                                 : Text{"The gates fail.", Tone::bad});
  List failures;
  for (const std::string& failure : outcome.failures) failures.items.push_back({failure, Tone::bad});
  answer.add(std::move(failures));
}

inline List failed_verifications(const Comparison& comparison, std::size_t side, const Axes& axes) {
  List list;
  for (const Study& study : comparison.studies(side)) {
    for (const Verification* each : study.checks) {
      if (each->passed) continue;
      list.items.push_back(
          {fmt::format("FAIL {} in {}: {}", check_name(*each, study, axes), comparison.name(side), each->summary),
           Tone::bad});
    }
  }
  return list;
}

inline Table outcomes_table(const Comparison& comparison) {
  std::vector<std::pair<std::string, std::string>> labels;
  std::vector<Tally> tallies;
  for (std::size_t side = 0; side < comparison.size(); ++side) {
    const Result& result = comparison.result(side);
    const bool several = devices_used(result).size() > 1;
    const auto device_of = [&](const Case* each) {
      return several ? fmt::format("{} of {}", device_name(result, each->device), comparison.source(side))
                     : comparison.name(side);
    };
    const auto key_of = [&](const Case* each) { return key_from(device_of(each), each->precision); };
    for (const auto& alike : group_by(pointers_to(result.cases), key_of)) {
      labels.emplace_back(device_of(alike.front()), alike.front()->precision);
      tallies.emplace_back();
      for (const Case* each : alike) tallies.back().count(each->status);
    }
  }
  Table table;
  table.add({"device", Role::label}, labels, [](const auto& label) { return label.first; });
  table.add({"precision", Role::label}, labels, [](const auto& label) { return label.second; });
  add_tally_columns(table, tallies);
  return table;
}

inline bool assumes_spread(const JoinedRow& row) {
  return std::ranges::any_of(row.speeds, [](const auto& speed) { return speed && speed->low && !speed->repeated; });
}

inline bool is_unsteady(const JoinedRow& row) {
  return std::ranges::any_of(row.speeds, [](const auto& speed) { return speed && speed->unsteady; });
}

inline Table joined_table(const Comparison& comparison, const std::vector<JoinedRow>& rows, const Axes& axes) {
  Table table{.caption =
                  "Speed-up is the base's time over the other's, with its 95% interval. Memory is the other's peak "
                  "over the base's."};
  if (std::ranges::any_of(rows, assumes_spread)) {
    table.caption +=
        fmt::format(" Where each side is one process, an interval assumes that processes differ by at least {}.",
                    percent_text(usual_spread));
  }
  if (std::ranges::any_of(rows, is_unsteady)) table.caption += " Unsteady steps have widened an interval.";
  axes.add_columns(table, rows, [](const JoinedRow& row, const auto& key) { return row.match->at(key); });
  if (axes.batches)
    table.add({"batch", Role::label}, rows, [](const JoinedRow& row) { return batch_text(first_in(row.cases)); });
  for (std::size_t side = 0; side < comparison.size(); ++side) {
    add_case_columns(table, comparison.name(side), rows, [&](const JoinedRow& row) { return row.cases[side]; }, false);
    if (side == 0) continue;
    const auto add = [&](std::string title, Role role, const auto& text_of) {
      table.add({std::move(title), role, comparison.size() > 2 ? comparison.name(side) : ""}, rows, text_of);
    };
    add("memory", Role::number, [&](const JoinedRow& row) { return ratio_text(row.pair(side).memory()); });
    add("speed-up", Role::number,
        [&](const JoinedRow& row) { return row.speeds[side] ? ratio_text(row.speeds[side]->ratio) : ""; });
    add("interval", Role::number, [&](const JoinedRow& row) {
      const auto& speed = row.speeds[side];
      return speed && speed->low ? fmt::format("{} to {}", ratio_text(speed->low), ratio_text(speed->high)) : "";
    });
    add("verdict", Role::word, [&](const JoinedRow& row) {
      const Ending ending = ending_of(row, side);
      return Text{std::string(ending.cell), ending.tone};
    });
  }
  return table;
}

inline Section batches_section(const Comparison& comparison, Axes axes) {
  const auto advises = [](const Study* study) { return study != nullptr && study->advises(); };
  std::vector<const Match*> matches = pointers_to(comparison.matches());
  std::erase_if(matches, [&](const Match* match) { return std::ranges::none_of(match->studies, advises); });
  if (matches.empty()) return {};
  Table table;
  axes.batches = false;
  axes.add_columns(table, matches, [](const Match* match, const auto& key) { return match->at(key); });
  for (std::size_t side = 0; side < comparison.size(); ++side) {
    table.add({comparison.name(side)}, matches, [&](const Match* match) {
      const auto safe = safe_batch(*match, side);
      return !safe && advises(match->studies[side]) ? Text{"none", Tone::bad} : Text{count_text(safe)};
    });
    if (side == 0) continue;
    table.add({"ratio"}, matches, [&](const Match* match) {
      return match->same_grid(side) ? ratio_text(ratio(safe_batch(*match, side), safe_batch(*match, 0))) : "";
    });
  }
  Section section{"Safe batch size"};
  section.blocks.emplace_back(std::move(table));
  return section;
}

inline Document comparison_document(const Comparison& comparison, const std::optional<GateOutcome>& gates) {
  const std::vector<JoinedRow> rows = rows_of(comparison);
  const Axes axes = comparison.axes();
  Section answer, differences{"Differences in conditions"}, outcomes{"Completed and out of memory"}, cases{"Cases"};
  Section conditions{.title = "Conditions", .shown = Shown::in_files};
  if (gates) add_gate_outcome(answer, *gates);
  std::vector<std::string> others;
  List differing;
  for (std::size_t side = 0; side < comparison.size(); ++side) {
    const Result& result = comparison.result(side);
    if (!result.complete)
      answer.blocks.emplace_back(Text{comparison.name(side) + " is an incomplete run.", Tone::warning});
    answer.add(failed_verifications(comparison, side, axes));
    conditions.blocks.emplace_back(Heading{comparison.name(side)});
    conditions.blocks.emplace_back(Text{"From " + comparison.source(side), Tone::muted});
    for (const std::string& note : result.notes) conditions.blocks.emplace_back(Text{note});
    std::ranges::move(conditions_of(result, comparison.studies(side)), std::back_inserter(conditions.blocks));
    if (side == 0) continue;
    others.push_back(comparison.name(side));
    answer.blocks.emplace_back(summary_of(comparison, rows, side));
    add_differences(differing, comparison, side);
  }
  differences.add(std::move(differing));
  if (!rows.empty()) {
    outcomes.blocks.emplace_back(outcomes_table(comparison));
    cases.blocks.emplace_back(joined_table(comparison, rows, axes));
  }

  Document document{fmt::format("{} against {}", some_of(others), comparison.name(0))};
  document.add(std::move(answer));
  document.add(std::move(differences));
  document.add(batches_section(comparison, axes));
  document.add(std::move(outcomes));
  document.add(std::move(cases));
  document.add(comparison.variants());
  document.add(std::move(conditions));
  return document;
}

}  // namespace report

inline std::string render_comparison(const Comparison& comparison, Format format,
                                     const std::optional<GateOutcome>& gates = std::nullopt) {
  using namespace report;
  return valid_utf8(format == Format::csv ? comparison_csv(comparison)
                                          : render(comparison_document(comparison, gates), format));
}

}  // namespace headroom
