// The figures of a case, and how they are written. What was not measured is written as nothing.
#pragma once

#include <headroom/config/bytes.hpp>
#include <headroom/report/document.hpp>
#include <headroom/result/result.hpp>

namespace headroom::report {

using Figure = std::optional<double>;

/// Three significant digits, within four decimals and with no exponent.
inline std::string number_text(Figure value) {
  if (!value) return "";
  const double size = std::abs(*value);
  const int decimals = size >= 99.95 ? 0 : size >= 9.995 ? 1 : size >= 0.9995 ? 2 : size >= 0.09995 ? 3 : 4;
  return fmt::format("{:.{}f}", *value, decimals);
}

inline std::string time_text(Figure ms) {
  if (!ms) return "";
  return *ms >= 999.5 ? fmt::format("{:.2f} s", *ms / 1000) : number_text(ms) + " ms";
}

inline std::string bytes_text(std::optional<std::int64_t> bytes) { return bytes ? readable_bytes(*bytes) : ""; }
inline std::string count_text(std::optional<std::int64_t> count) { return count ? std::to_string(*count) : ""; }

inline std::string percent_text(Figure share, int decimals = 0) {
  return share ? fmt::format("{:.{}f}%", 100 * *share, decimals) : "";
}

inline std::string ratio_text(Figure ratio) {
  return ratio ? fmt::format("{:.{}f}×", *ratio, *ratio < 0.1 ? 3 : 2) : "";
}

/// "0.50× to 0.52×". `ratios` must not be empty.
inline std::string range_text(const std::vector<double>& ratios) {
  const auto [least, most] = std::ranges::minmax(ratios);
  return ratio_text(least) + (ratio_text(least) == ratio_text(most) ? "" : " to " + ratio_text(most));
}

inline std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// "a, b, c and 4 more".
inline std::string some_of(std::vector<std::string> names, std::string_view separator = ", ") {
  constexpr std::size_t most = 4;
  const std::size_t count = names.size();
  if (count > most) {
    names.resize(most - 1);
    names.push_back(fmt::format("{} more", count - names.size()));
  }
  if (count < 2) return count == 0 ? "" : names.front();
  return fmt::format("{} and {}", fmt::join(names.begin(), names.end() - 1, separator), names.back());
}

/// Empty unless both are known and above 0.
template <class T>
Figure ratio(std::optional<T> value, std::optional<T> base) {
  if (!(value > 0 && base > 0)) return std::nullopt;
  return static_cast<double>(*value) / static_cast<double>(*base);
}

inline bool ran(const Case* measured) { return measured != nullptr && headroom::ran(measured->status); }

/// The figures of a case that did not run to its end are not peaks or times, so they are never shown as such.
inline Figure median_of(const Case* measured, std::optional<Series> Case::* series) {
  return ran(measured) && measured->*series ? Figure((measured->*series)->median) : std::nullopt;
}

inline std::optional<std::int64_t> peak_of(const Case* measured, std::optional<std::int64_t> Memory::* peak) {
  return ran(measured) ? measured->memory.*peak : std::nullopt;
}

inline Figure figure_of(const Case* measured, Figure Case::* figure) {
  return ran(measured) ? measured->*figure : std::nullopt;
}

inline Figure in_ms(Figure seconds) { return seconds ? Figure(1000 * *seconds) : std::nullopt; }
inline Figure epoch_ms(const Case* measured) { return in_ms(median_of(measured, &Case::epoch_s)); }

/// The warm step, or else the cold epoch.
inline Figure time_ms(const Case* measured) {
  const Figure step = median_of(measured, &Case::step_ms);
  return step ? step : epoch_ms(measured);
}

/// Allocated memory, or the process's where that is all we can see, as for a command.
inline std::optional<std::int64_t> peak_bytes(const Case* measured) {
  const auto allocated = peak_of(measured, &Memory::allocated_bytes);
  return allocated ? allocated : peak_of(measured, &Memory::process_bytes);
}

inline Text status_text(const Case* measured) {
  if (measured == nullptr) return {"not run", Tone::muted};
  const Status status = measured->status;
  const Tone tone = status == Status::ok        ? Tone::good
                    : status == Status::tight   ? Tone::warning
                    : status == Status::skipped ? Tone::muted
                                                : Tone::bad;
  return {std::string(name_of(status)) + (measured->purpose == Purpose::probe ? " (probe)" : ""), tone};
}

inline std::string device_name(const Result& result, const std::string& id) {
  const DeviceInfo* device = result.machine.find(id);
  return device != nullptr && !device->name.empty() ? device->name : id;
}

/// Adds the status, peak and times of `case_of(row)`, which may be null, under the title `group`.
inline void add_case_columns(Table& table, const std::string& group, const auto& rows, const auto& case_of,
                             bool phases) {
  const auto add = [&](std::string title, Role role, const auto& text_of) {
    table.add({std::move(title), role, group}, rows, [&](const auto& row) { return text_of(case_of(row)); });
  };
  add("status", Role::word, status_text);
  add("peak", Role::number, [](const Case* each) { return bytes_text(peak_bytes(each)); });
  if (phases) {
    add("forward", Role::detail, [](const Case* each) { return time_text(median_of(each, &Case::forward_ms)); });
    add("backward", Role::detail, [](const Case* each) { return time_text(median_of(each, &Case::backward_ms)); });
  }
  add("step", Role::number, [](const Case* each) { return time_text(median_of(each, &Case::step_ms)); });
  add("cold epoch", Role::number, [](const Case* each) { return time_text(epoch_ms(each)); });
}

/// How the cases of one precision, device or the like ended.
struct Tally {
  std::size_t total = 0, completed = 0, oom = 0, skipped = 0, too_large = 0, failed = 0;

  void count(Status status) {
    ++total;
    ++(headroom::ran(status)         ? completed
       : status == Status::oom       ? oom
       : status == Status::skipped   ? skipped
       : status == Status::too_large ? too_large
                                     : failed);
  }
};

inline void add_tally_columns(Table& table, const std::vector<Tally>& tallies) {
  table.add({"completed"}, tallies, [](const Tally& each) { return fmt::format("{}/{}", each.completed, each.total); });
  table.add({"OOM"}, tallies, [](const Tally& each) { return std::to_string(each.oom); });
  for (const auto& [title, count] : {std::pair{"skipped", &Tally::skipped}, std::pair{"too-large", &Tally::too_large},
                                     std::pair{"failed", &Tally::failed}}) {
    table.add({title}, tallies, [of = count](const Tally& each) { return each.*of ? std::to_string(each.*of) : ""; });
  }
}

}  // namespace headroom::report
