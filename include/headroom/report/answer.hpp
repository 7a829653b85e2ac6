// What a report leads with: how the run ended, and which batch size to use.
#pragma once

#include <headroom/report/axes.hpp>

namespace headroom::report {

/// A processor's name alone may pass for a card's.
inline std::string device_phrase(const Result& result, const std::string& id) {
  const std::string name = device_name(result, id);
  return id != "cpu" ? name : same_name(name, "cpu") ? "the CPU" : fmt::format("the CPU ({})", name);
}

inline std::vector<std::string> devices_used(const Result& result, decltype(&device_name) describe = device_name) {
  Index ids, names;
  for (const Case& each : result.cases) ids(each.device);
  for (const std::string& id : ids.keys) names(describe(result, id));
  return names.keys;
}

inline std::string on_each_rank(const Subject& subject) {
  return subject.ranks > 1 ? fmt::format(" on each of {} ranks", subject.ranks) : "";
}

inline Text outcome(const Result& result) {
  if (result.cases.empty()) return {"No case was measured."};
  const std::string devices = some_of(devices_used(result, device_phrase));
  if (const Case& only = result.cases.front(); result.cases.size() == 1 && time_ms(&only) && peak_bytes(&only)) {
    return {fmt::format("On {}, {} in {} at batch {} takes {} a {} and peaks at {}.", devices,
                        only.mode == "load" ? "loading " + only.data : only.workload, only.precision,
                        batch_text(only) + on_each_rank(only), time_text(time_ms(&only)),
                        only.step_ms ? "step" : "cold epoch", bytes_text(peak_bytes(&only)))};
  }
  Tally tally;
  for (const Case& each : result.cases) tally.count(each.status);
  std::vector<std::string> rest;
  for (const auto& [count, ending] :
       {std::pair{tally.oom, "ran out of memory"}, std::pair{tally.skipped, "skipped"},
        std::pair{tally.too_large, "too large for a library"}, std::pair{tally.failed, "failed"}}) {
    if (count > 0) rest.push_back(fmt::format("{} {}", count, ending));
  }
  return {fmt::format("{} of {} completed on {}{}{}.", tally.completed, counted(tally.total, "case"), devices,
                      rest.empty() ? "" : "; ", fmt::join(rest, ", ")),
          tally.failed > 0 ? Tone::bad : Tone::plain};
}

/// `runner conv` has no experiment file, and so neither its keys nor --resume.
inline bool is_conv(const Result& result) {
  return !result.cases.empty() && result.cases.front().model == "conv" &&
         result.cases.front().isolation == Isolation::in_process;
}

inline std::string_view how_to_finish(const Result& result) {
  return is_conv(result) ? "run its command again" : "finish it with --resume";
}

/// The subject of a verification, with its batch where it has one of its own.
inline std::string check_name(const Verification& check, const Study& study, const Axes& axes) {
  return axes.name(study) + (check.figures.contains("batch") ? " at batch " + value_text(check.figures["batch"]) : "");
}

/// With accumulation, the size that was confirmed is the micro-batch.
inline std::optional<std::int64_t> batch_to_use(const Recommendation& advice) {
  return advice.safe && advice.micro_batch ? advice.micro_batch : advice.safe;
}

inline Card card_of(const Result& result, const Study& study, const Axes& axes) {
  const Recommendation& advice = *study.advice;
  const std::string label = axes.without({"workload", "precision", "device"}).label(study);
  const std::string device = result.machine.find(advice.device) != nullptr || advice.device_name.empty()
                                 ? device_phrase(result, advice.device)
                                 : advice.device_name;
  Card card{.subject = fmt::format("{}{}{} in {}", advice.workload, label.empty() ? "" : " ", label, advice.precision),
            .headline = {"no safe batch size", Tone::bad},
            .reason = advice.reason};
  std::vector<std::string> figures;
  for (const auto& [name, size] :
       {std::pair{"largest", advice.largest}, std::pair{"safe", advice.safe}, std::pair{"fastest", advice.fastest}}) {
    if (size) figures.push_back(fmt::format("{} {}", name, *size));
  }
  card.figures = fmt::format("On {}: {}", device, figures.empty() ? "no size ran" : some_of(figures));
  if (study.searched() && advice.probes && advice.search_s) {
    const std::string probes = counted(static_cast<std::size_t>(*advice.probes), "probe");
    card.figures += fmt::format(" ({} in {:.1f} s)", probes, *advice.search_s);
  }
  card.figures += '.';
  const auto batch = batch_to_use(advice);
  if (!batch) return card;
  card.headline = {fmt::format("use batch {}{}", *batch, on_each_rank(advice)), Tone::good};
  if (advice.accumulation_steps > 1 && advice.effective_batch) {
    card.headline.text +=
        fmt::format(", accumulated {} times to make {}", *advice.accumulation_steps, *advice.effective_batch);
  }
  card.toml = fmt::format(R"(batch = [{}]  # in [sweep], type = "list")", *batch);
  return card;
}

inline Table advice_table(const std::vector<const Study*>& advised, const Axes& axes) {
  Table table;
  axes.add_columns(table, advised, [](const Study* study, const auto& key) { return study->at(key); });
  table.add({"safe batch"}, advised, [](const Study* study) {
    return study->advice->safe ? Text{count_text(study->advice->safe), Tone::good} : Text{"none", Tone::bad};
  });
  for (const auto& [title, size] :
       {std::pair{"largest", &Recommendation::largest}, std::pair{"fastest", &Recommendation::fastest},
        std::pair{"micro-batch", &Recommendation::micro_batch},
        std::pair{"accumulation steps", &Recommendation::accumulation_steps}}) {
    table.add({title}, advised, [of = size](const Study* study) { return count_text(study->advice->*of); });
  }
  return table;
}

}  // namespace headroom::report
