// The report on one result: the answer, the tables, and then the conditions.
#pragma once

#include <headroom/report/answer.hpp>
#include <headroom/report/case_columns.hpp>
#include <headroom/report/charts.hpp>
#include <headroom/report/conditions.hpp>
#include <headroom/report/csv.hpp>
#include <headroom/report/findings.hpp>
#include <headroom/report/format.hpp>
#include <headroom/report/pivot.hpp>
#include <headroom/report/scaling.hpp>
#include <headroom/report/sources.hpp>

namespace headroom {
namespace report {

inline Table cases_table(const std::vector<Point>& points, const Axes& axes) {
  Table table;
  CaseColumns columns(table, points, axes);
  columns.add_batch();
  columns.add("status", Role::word, status_text);
  columns.add_peak("allocated", &Memory::allocated_bytes);
  columns.add_peak("process", &Memory::process_bytes);
  columns.add("share", Role::number, [](const Case* each) {
    return percent_text(ratio(peak_of(each, &Memory::process_bytes), each->memory.budget_bytes));
  });
  if (table.columns.back().title == "share") {
    std::vector<std::int64_t> budgets;
    for (const Point& point : points) {
      if (const auto budget = point.measured->memory.budget_bytes) budgets.push_back(*budget);
    }
    const auto [least, most] = std::ranges::minmax(budgets);
    const bool one_budget = least > most - most / 100;
    table.caption =
        fmt::format("Memory figures are peaks, and times are medians. Share is process memory over the budget{}.",
                    one_budget ? " of " + readable_bytes(least) : "");
    if (!one_budget)
      columns.add("budget", Role::number, [](const Case* each) { return bytes_text(each->memory.budget_bytes); });
  }
  const auto accumulating = std::ranges::find_if(points, [](const Point& p) { return p.measured->micro_batches > 1; });
  if (accumulating != points.end()) {
    const Case& example = *accumulating->measured;
    table.caption += fmt::format("{}Batch {} is a step that accumulates {} batches.", table.caption.empty() ? "" : " ",
                                 batch_text(example), example.micro_batches);
  }
  columns.add_time("step", Role::number, &Case::step_ms);
  columns.add("cold epoch", Role::number, [](const Case* each) { return time_text(epoch_ms(each)); });
  columns.add_time("forward", Role::detail, &Case::forward_ms);
  columns.add_time("backward", Role::detail, &Case::backward_ms);
  columns.add_time("optimizer", Role::detail, &Case::optimizer_ms);
  columns.add_rate("items/s", &Case::items_per_s);
  columns.add_rate("TFLOP/s", &Case::tflops);
  columns.add_share("MFU", &Case::mfu);
  return table;
}

/// Each distinct message once, under the cases that gave it.
inline Section failures_section(std::vector<Point> points, const Axes& axes) {
  std::erase_if(points,
                [](const Point& p) { return !failed(p.measured->status) && p.measured->status != Status::too_large; });
  Section section{"Failures"};
  const auto message_of = [](const Point& p) {
    return key_from(name_of(p.measured->status), p.measured->message.value_or(""));
  };
  for (const std::vector<Point>& alike : group_by(points, message_of)) {
    std::vector<std::string> names;
    names.reserve(alike.size());
    for (const Point& point : alike) names.push_back(axes.name(point));
    const Case& first = *alike.front().measured;
    section.blocks.emplace_back(Heading{fmt::format("{} ({})", some_of(names), name_of(first.status))});
    std::string message = first.message.value_or("No message.");
    section.blocks.emplace_back(Code{message.erase(message.find_last_not_of("\r\n") + 1), "text"});
  }
  return section;
}

/// Each distinct note once, with the cases that it is about unless that is all which ran. The message of a tight case
/// is a note too: it says why the case is not safe.
inline List case_notes(const std::vector<Point>& points, const Axes& axes, const std::vector<std::string>& shown) {
  struct Note {
    Point point;
    const std::string* text;
  };
  std::vector<Note> notes;
  for (const Point& point : points) {
    const Case& each = *point.measured;
    for (const std::string& note : each.notes) notes.push_back({point, &note});
    if (ran(&each) && each.purpose == Purpose::timed && each.message) notes.push_back({point, &*each.message});
  }
  const auto completed = [](const auto& items, const auto& case_of) {
    return std::ranges::count_if(items, [&](const auto& item) { return ran(case_of(item)); });
  };
  const auto noted = [](const Note& note) { return note.point.measured; };
  const auto all = completed(points, std::mem_fn(&Point::measured));
  List list;
  for (const std::vector<Note>& alike : group_by(notes, [](const Note& note) { return *note.text; })) {
    const std::string& text = *alike.front().text;
    if (std::ranges::count(shown, text) > 0) continue;
    std::vector<std::string> names;
    for (const auto& own : group_by(alike, [&](const Note& note) { return axes.place(*note.point.study); })) {
      const Study& study = *own.front().point.study;
      if (own.size() > 1 && completed(own, noted) == completed(study.cases, std::identity{})) {
        names.push_back(axes.name(study));
      } else {
        for (const Note& note : own) names.push_back(axes.name(note.point));
      }
    }
    list.items.push_back({all > 0 && completed(alike, noted) == all ? text : some_of(names) + ": " + text});
  }
  return list;
}

inline List verification_lines(const std::vector<Study>& studies, const Axes& axes) {
  List list;
  for (const Study& study : studies) {
    for (const Verification* each : study.checks) {
      list.items.push_back(
          {fmt::format("{} {}: {}", each->passed ? "PASS" : "FAIL", check_name(*each, study, axes), each->summary),
           each->passed ? Tone::plain : Tone::bad});
    }
  }
  return list;
}

inline Document report_document(const Result& result) {
  std::vector<Study> numbered = studies_of(result);
  Section variants = number_variants(pointers_to(numbered));
  const std::vector<Study>& studies = numbered;
  const std::vector<Point> points = points_of(studies);
  const Axes axes(pointers_to(studies));
  std::vector<Pivot> pivots = pivots_of(points, axes);
  if (has_stores(points)) std::erase_if(pivots, [](const Pivot& pivot) { return pivot.key() == "data"; });
  if (has_ranks(points)) std::erase_if(pivots, [](const Pivot& pivot) { return pivot.key() == "ranks"; });
  const std::vector<Curve> curves = curves_of(points, axes);

  Section answer;
  if (!result.complete) {
    answer.blocks.emplace_back(Text{fmt::format("This run is incomplete: {}.", how_to_finish(result)), Tone::warning});
  }
  const Text ended = outcome(result);
  if (ended.tone == Tone::bad) answer.blocks.emplace_back(ended);  // otherwise the recommendations lead

  // Many recommendations would bury the rest, so a table leads and their reasons follow the cases.
  constexpr std::size_t most_cards = 6;
  std::vector<const Study*> advised = pointers_to(studies);
  std::erase_if(advised, [](const Study* study) { return !study->advises(); });
  Section reasons{"Recommendations"};
  if (advised.size() > most_cards) answer.blocks.emplace_back(advice_table(advised, axes));
  for (const Study* study : advised) {
    (advised.size() > most_cards ? reasons : answer).blocks.emplace_back(card_of(result, *study, axes));
  }

  if (ended.tone != Tone::bad && (!points.empty() || studies.empty())) answer.blocks.emplace_back(ended);
  answer.add(verification_lines(studies, axes));

  Index run_notes;
  for (const std::string& note : result.notes) run_notes(note);
  for (const std::string& note : run_notes.keys) answer.blocks.emplace_back(Text{note, Tone::muted});

  List found;
  for (const Pivot& pivot : pivots) pivot.add_findings(found);
  add_scaling_findings(found, points, axes);
  add_source_findings(found, points, axes);
  add_size_findings(found, curves, axes);
  add_held_back_findings(found, points, axes);
  Section findings{"Findings"}, cases{"Cases"}, notes{"Notes"};
  findings.add(std::move(found));
  if (!points.empty()) cases.blocks.emplace_back(cases_table(points, axes));
  notes.add(case_notes(points, axes, run_notes.keys));

  Index workloads;
  for (const Study& study : studies) workloads(study.subject->workload);
  Document document{points.empty() ? "headroom" : some_of(workloads.keys) + " on " + some_of(devices_used(result))};
  document.add(std::move(answer));
  document.add(std::move(findings));
  document.add(scaling_section(points, axes));
  document.add(sources_section(points, axes));
  for (const Pivot& pivot : pivots) document.add(pivot.section());
  document.add(std::move(cases));
  document.add(std::move(variants));
  document.add(charts_section(points, curves, axes));
  document.add(failures_section(points, axes));
  document.add(std::move(reasons));
  document.add(std::move(notes));
  document.add({"Conditions", conditions_of(result, studies), Shown::in_files});
  return document;
}

inline std::string report_csv(const Result& result) {
  Csv csv;
  const Recommendation no_advice;
  const auto add_row = [&](const Case& measured, const Recommendation& advice) {
    csv.put("", measured);
    csv.put("device_name", device_name(result, measured.device));
    csv.put("largest", advice.largest);
    csv.put("safe", advice.safe);
    csv.put("fastest", advice.fastest);
    csv.put("complete", result.complete);
    csv.end_row();
  };
  add_row({}, no_advice);
  for (const Study& study : studies_of(result)) {
    for (const Case* each : study.cases) add_row(*each, study.advice != nullptr ? *study.advice : no_advice);
  }
  return csv.text();
}

}  // namespace report

inline std::string render_report(const Result& result, Format format) {
  using namespace report;
  return valid_utf8(format == Format::csv ? report_csv(result) : render(report_document(result), format));
}

}  // namespace headroom
