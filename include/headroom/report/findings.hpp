// What the figures say, in sentences.
#pragma once

#include <headroom/report/curves.hpp>
#include <headroom/result/statistics.hpp>

#include <numeric>

namespace headroom::report {

// A finding is empty where there is nothing to say.

inline std::string largest_input(const Curve& curve) {
  if (curve.by != Size::voxels) return "";
  const Point* largest = nullptr;
  std::size_t fitted = 0, oom = 0;
  for (const Point& point : curve.points) {
    if (ran(point.measured)) largest = &point;
    fitted += ran(point.measured) ? 1 : 0;
    oom += point.measured->status == Status::oom ? 1 : 0;
  }
  if (largest == nullptr) return oom == 0 ? "" : "no input fits";
  const std::string peak = bytes_text(peak_bytes(largest->measured));
  return fmt::format("the largest input that fits is {}{}{}; {} of {} ran", curve.size_text(*largest),
                     peak.empty() ? "" : ", at " + peak,
                     largest->measured->status == Status::tight ? ", which is tight" : "", fitted, curve.points.size());
}

/// Time grows at most in proportion to size, and a larger size is not much quicker. A step that is off the trend is
/// kept out of it, so that everything beyond a cliff is named.
inline std::string off_trend(const Curve& curve) {
  constexpr double far = 2;
  constexpr std::ptrdiff_t neighbours = 3;
  std::vector<Point> timed = curve.points;
  std::erase_if(timed, [](const Point& point) { return !(time_ms(point.measured) > 0); });
  const auto batch_ms = [&](std::size_t i) {
    return *time_ms(timed[i].measured) / static_cast<double>(timed[i].measured->micro_batches);
  };
  std::vector<double> rates;
  std::vector<std::string> found;
  for (std::size_t i = 0; i < timed.size(); ++i) {
    const double time = batch_ms(i), size = curve.size(timed[i]);
    double expected = i + 1 < timed.size() ? batch_ms(i + 1) : time;
    if (!rates.empty()) {
      expected =
          std::min(expected, size * median({rates.end() - std::min(neighbours, std::ssize(rates)), rates.end()}));
    }
    if (time < far * expected) {
      rates.push_back(time / size);
      continue;
    }
    found.push_back(fmt::format("{} takes {} ({:.1f}× the trend)", curve.size_text(timed[i]),
                                time_text(time_ms(timed[i].measured)), time / expected));
  }
  return found.empty() ? "" : "far off the trend of neighbouring sizes, " + some_of(found);
}

/// By means, since a median would hide stalls.
inline std::string waited_for_data(const Case& measured) {
  if (measured.loading || measured.mode == "load")
    return "";  // a store's findings say more, and loading is all waiting
  const auto mean = [](const std::optional<Series>& series) -> Figure {
    if (!series) return std::nullopt;
    if (series->samples.empty()) return series->median;
    return std::reduce(series->samples.begin(), series->samples.end()) / static_cast<double>(series->samples.size());
  };
  const Figure share =
      ratio(mean(measured.data_wait_ms), measured.step_ms ? mean(measured.step_ms) : epoch_ms(&measured));
  return share >= 0.1 ? fmt::format("waits {} of the time", percent_text(std::min(*share, 1.0))) : "";
}

/// A busy card sits at its power cap by design, somewhat under its highest clock.
inline std::string throttled(const Case& measured) {
  if (!measured.card || measured.card->throttle_reasons.empty()) return "";
  const CardState& card = *measured.card;
  const bool by_design = card.throttle_reasons == std::vector<std::string>{"power-cap"};
  const std::string reasons = fmt::format("{}", fmt::join(card.throttle_reasons, ", "));
  const Figure clock = ratio(card.sm_clock_mhz, card.max_sm_clock_mhz);
  if (!clock) return by_design ? "" : reasons;
  if (*clock >= (by_design ? 0.7 : 0.9)) return "";
  return fmt::format("{}, {} of {} MHz", reasons, *card.sm_clock_mhz, *card.max_sm_clock_mhz);
}

/// The driver holds some memory itself, so without a list of processes only a large amount is evidence.
inline std::string shared_card(const Case& measured) {
  if (!measured.card) return "";
  std::vector<std::string> parts;
  for (const OtherProcess& other : measured.card->other_processes) parts.push_back(fmt::format("pid {}", other.pid));
  if (parts.empty() && measured.card->others_bytes < GiB) return "";
  if (measured.card->others_bytes > 0) parts.push_back(bytes_text(measured.card->others_bytes) + " held by others");
  return fmt::format("{}", fmt::join(parts, ", "));
}

inline void add_size_findings(List& findings, const std::vector<Curve>& curves, const Axes& axes) {
  for (const auto& [find, tone] : {std::pair{&largest_input, Tone::plain}, std::pair{&off_trend, Tone::warning}}) {
    constexpr std::size_t most = 10;
    std::size_t count = 0;
    for (const Curve& curve : curves) {
      const std::string text = find(curve);
      if (text.empty() || ++count > most) continue;
      const std::string label = curve.label(axes);
      findings.items.push_back(
          {fmt::format("{}: {}.", label.empty() ? curve.study().at("workload") : label, text), tone});
    }
    if (count > most) findings.items.push_back({fmt::format("There are {} more of that kind.", count - most), tone});
  }
}

inline void add_held_back_findings(List& findings, const std::vector<Point>& points, const Axes& axes) {
  const auto add = [&](std::string_view cause, const auto& evidence_of) {
    std::vector<std::pair<const Point*, std::string>> found;
    for (const Point& point : points) {
      std::string evidence = evidence_of(*point.measured);
      if (!evidence.empty()) found.emplace_back(&point, std::move(evidence));
    }
    std::vector<std::string> names;
    for (const auto& alike : group_by(found, [](const auto& each) { return each.second; })) {
      const std::string who = alike.size() == 1 ? axes.name(*alike.front().first) : counted(alike.size(), "case");
      names.push_back(fmt::format("{} ({})", who, alike.front().second));
    }
    if (!names.empty()) findings.items.push_back({fmt::format("{}: {}.", cause, some_of(names)), Tone::warning});
  };
  add("Held back by data", waited_for_data);
  add("Held back by throttling", throttled);
  add("Another process was on the card, which can cost memory and time", shared_card);
  add("Another run was timing on the same card, so these times are not the card's best",
      [](const Case& measured) { return measured.card && measured.card->other_run == true ? measured.device : ""; });
  add("The median had not settled when the timing ended", [](const Case& measured) -> std::string {
    if (measured.stable != false || !measured.step_ms || measured.step_ms->samples.size() < 2) return "";
    const double uncertainty = median_uncertainty(measured.step_ms->samples);
    return uncertainty >= 0.02 ? "±" + percent_text(uncertainty) : "";
  });
}

}  // namespace headroom::report
