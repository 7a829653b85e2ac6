// The ratios of one case to another, where they have any.
#pragma once

#include <headroom/report/figures.hpp>
#include <headroom/result/ratio.hpp>

namespace headroom::report {

/// The peak of `other` over that of `base`, when both are the same kind of peak.
inline Figure memory_ratio(const Case* base, const Case* other) {
  const auto allocated = [](const Case* each) { return peak_of(each, &Memory::allocated_bytes).has_value(); };
  return allocated(base) == allocated(other) ? ratio(peak_bytes(other), peak_bytes(base)) : std::nullopt;
}

/// The times that both cases have, or null: a warm step is never divided by a cold epoch.
inline std::optional<Series> Case::* shared_times(const Case* base, const Case* other) {
  for (const auto series : {&Case::step_ms, &Case::epoch_s}) {
    if (ratio(median_of(base, series), median_of(other, series))) return series;
  }
  return nullptr;
}

/// Two cases of a row, of which either may be null.
struct Pair {
  const Case *base = nullptr, *other = nullptr;
  bool same_grid = true;  // or else no figure of one says anything about the other

  [[nodiscard]] std::optional<SpeedUp> speed() const {
    const auto times = same_grid ? shared_times(base, other) : nullptr;
    return times != nullptr ? std::optional(speed_up(*(base->*times), *(other->*times))) : std::nullopt;
  }

  /// The other's throughput over the base's, where that shows a clear loss which `speed`, of medians, does not.
  [[nodiscard]] Figure stalled(const SpeedUp& speed) const {
    const auto times = shared_times(base, other);
    const Figure throughput = ratio(other->items_per_s, base->items_per_s);
    return throughput && loses_to_stalls(*throughput, speed, *(base->*times), *(other->*times)) ? throughput
                                                                                                : std::nullopt;
  }

  [[nodiscard]] Figure memory() const { return same_grid ? memory_ratio(base, other) : std::nullopt; }

  /// The ratio of process memory, where that is not already the peak, and both found it in the same way.
  [[nodiscard]] Figure process_memory() const {
    const bool alike = memory() && base->memory.allocated_bytes && base->purpose == Purpose::timed &&
                       other->purpose == Purpose::timed && base->isolation == other->isolation &&
                       base->memory.process_source == other->memory.process_source;
    return alike ? ratio(other->memory.process_bytes, base->memory.process_bytes) : std::nullopt;
  }

  [[nodiscard]] bool warm_and_cold() const { return time_ms(base) && time_ms(other) && !shared_times(base, other); }
};

}  // namespace headroom::report
