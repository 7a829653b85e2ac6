// One case from several runs of it.
#pragma once

#include <headroom/measure/bench.hpp>
#include <headroom/result/statistics.hpp>

#include <span>

namespace headroom {

namespace detail {
inline std::optional<Series> pooled(const std::vector<Case>& runs, std::optional<Series> Case::* member) {
  Series all;
  for (const Case& run : runs) {
    if (!(run.*member)) return std::nullopt;
    std::ranges::copy((run.*member)->samples, std::back_inserter(all.samples));
    all.repeats.push_back((run.*member)->median);
  }
  all.median = median(all.repeats);
  return all;
}

inline void add_up_windows(const std::vector<Case>& runs, Case& merged) {
  if (!merged.window_s) return;
  merged.window_s = runs[0].window_s;
  merged.loading = runs[0].loading;
  for (const Case& run : std::span(runs).subspan(1)) {
    *merged.window_s += *run.window_s;
    if (merged.loading) merged.loading->add(*run.loading);
  }
  if (merged.loading) merged.loading->find_limit(*merged.window_s, merged.forward_ms.has_value());
}
}  // namespace detail

/// Runs a timed request `repeats` times, each afresh. The case has every sample, and the least safe run's memory.
inline Case measure_repeatedly(Request request, int repeats, const std::function<Case(const Request&)>& measure) {
  const Stopwatch wall;
  if (request.purpose == Purpose::probe) repeats = 1;
  request.fresh = request.fresh || repeats > 1;
  std::vector<Case> runs;
  while (std::ssize(runs) < repeats && (runs.empty() || ran(runs.back().status))) runs.push_back(measure(request));

  Case merged = *std::ranges::max_element(
      runs, {}, [](const Case& run) { return std::pair(run.status, run.memory.process_bytes); });
  merged.purpose = request.purpose;
  merged.wall_s = wall.seconds();
  for (const Case& run : runs) {
    merged.stable = std::min(merged.stable, run.stable);
    if (merged.card && run.card) merged.card->other_run = std::max(merged.card->other_run, run.card->other_run);
  }
  if (runs.size() == 1 || !ran(merged.status)) return merged;
  for (const auto member : {&Case::step_ms, &Case::forward_ms, &Case::backward_ms, &Case::optimizer_ms,
                            &Case::data_wait_ms, &Case::epoch_s, &Case::exposed_communication_ms}) {
    merged.*member = detail::pooled(runs, member);
  }
  for (const auto rate : {&Case::items_per_s, &Case::tflops, &Case::mfu}) {
    if (!(merged.*rate)) continue;
    double time = 0;
    for (const Case& run : runs) time += 1 / *(run.*rate);
    merged.*rate = static_cast<double>(runs.size()) / time;
  }
  detail::add_up_windows(runs, merged);
  return merged;
}

}  // namespace headroom
