// How much faster one series of times is than another, and how well that is known.
#pragma once

#include <headroom/result/statistics.hpp>

#include <numeric>
#include <span>

namespace headroom {

/// The half-width of a 95% interval, in standard errors: Student's t.
inline double student_95(double degrees) {
  constexpr std::array few{12.706, 4.303, 3.182, 2.776};
  if (degrees < 5) return few[static_cast<std::size_t>(std::max(degrees, 1.0)) - 1];
  return 1.96 + (2.3723 + (2.8225 + 2.5558 / degrees) / degrees) / degrees;  // its expansion about the normal
}

namespace detail {

/// The sum of squared deviations of the logarithms, so that it is relative.
inline double log_scatter(const std::vector<double>& times) {
  double mean = 0, scatter = 0;
  for (const double time : times) mean += std::log(time) / static_cast<double>(times.size());
  for (const double time : times) scatter += std::pow(std::log(time) - mean, 2);
  return scatter;
}

/// Independent errors add up; their degrees of freedom combine by Satterthwaite's rule.
struct ErrorSum {
  double variance = 0, imprecision = 0;

  void add(double part, double degrees) {
    variance += part;
    imprecision += part * part / degrees;
  }

  [[nodiscard]] double half_width() const {
    constexpr double rounding = 1e-9;  // or a whole number of degrees could fall to the one below
    return student_95(imprecision > 0 ? variance * variance / imprecision + rounding : INFINITY) * std::sqrt(variance);
  }
};

/// The `i`th of `count` consecutive parts.
inline std::vector<double> part_of(std::span<const double> samples, std::size_t i, std::size_t count) {
  const auto part = samples.first((i + 1) * samples.size() / count).subspan(i * samples.size() / count);
  return {part.begin(), part.end()};
}

/// How far apart the steps of a typical process lie: the width, in logarithms, from their 5th percentile to their 80th.
/// Stalls only ever add time, so that leaves them out.
inline double step_scatter(const Series& series) {
  constexpr std::size_t fewest_steps = 5;
  const std::size_t processes = std::max<std::size_t>(series.repeats.size(), 1);
  if (series.samples.size() < fewest_steps * processes) return 0;
  std::vector<double> widths;
  for (std::size_t i = 0; i < processes; ++i) {
    std::vector<double> steps = part_of(series.samples, i, processes);
    std::ranges::sort(steps);
    const double fast = steps[steps.size() / 20], slow = steps[steps.size() - 1 - steps.size() / 5];
    widths.push_back(fast > 0 ? std::log(slow / fast) : 0);
  }
  return median(widths);
}

/// The least by which processes with such steps are taken to differ. Steps scatter widely where the host's pace keeps
/// changing, and it can hold one pace for longer than a few processes last, so their agreement proves little.
/// The constants are fitted to launch-bound runs on a shared host.
inline double unsteady_spread(double scatter) {
  constexpr double steady = 0.07, slope = 3, most = 0.25;
  return std::clamp(slope * (scatter - steady), 0.0, most);
}

/// The squared standard error of the mean step, relative to it.
inline double mean_variance(const std::vector<double>& samples) {
  if (samples.size() < 2) return 0;
  const auto count = static_cast<double>(samples.size());
  const double mean = std::reduce(samples.begin(), samples.end()) / count;
  double squares = 0;
  for (const double time : samples) squares += std::pow(time / mean - 1, 2);
  return squares / (count - 1) / count;
}

/// Neighbouring steps are alike, so a process is judged by a few stretches of them and not by each.
inline void add_drift(ErrorSum& errors, std::span<const double> samples) {
  const std::size_t count = std::min(std::clamp<std::size_t>(samples.size() / 5, 3, 5), samples.size());
  std::vector<double> stretches(count);
  for (std::size_t i = 0; i < count; ++i) stretches[i] = median(part_of(samples, i, count));
  const auto degrees = static_cast<double>(count - 1);
  const double independent = static_cast<double>(count) / 2;  // neighbouring stretches are somewhat alike too
  errors.add(log_scatter(stretches) / degrees / independent, degrees);
}

}  // namespace detail

enum class Verdict { faster, slower, same, too_noisy, no_samples };
constexpr auto names_of(Verdict /*tag*/) {
  return std::to_array<std::string_view>({"faster", "slower", "same", "too noisy to tell", "no samples"});
}

/// How much processes differ, where their steps are steady and no `repeats` measured it.
inline constexpr double usual_spread = 0.01;

struct SpeedUp {
  double ratio = 1;                     // the base's median over the other's
  std::optional<double> low{}, high{};  // the 95% interval; empty where a side kept fewer than two times
  bool repeated = false;                // whether the spread between processes was measured
  bool unsteady = false;                // whether the scatter of the steps widened the interval

  [[nodiscard]] Verdict verdict() const {
    constexpr double negligible = 1.01, close = 1.05;
    if (!low) return Verdict::no_samples;
    if (*low > 1 && ratio >= negligible) return Verdict::faster;
    if (*high < 1 && ratio <= 1 / negligible) return Verdict::slower;
    return *low >= 1 / close && *high <= close ? Verdict::same : Verdict::too_noisy;
  }
};

/// Both medians must be above 0. The unit of evidence is the process: however many steps one takes, the next differs.
inline SpeedUp speed_up(const Series& base, const Series& other) {
  constexpr double median_cost = 1.57;  // the variance of a median over that of a mean
  SpeedUp result{.ratio = base.median / other.median};
  detail::ErrorSum errors;
  double scatter = 0, degrees = 0, weight = 0;
  for (const Series* side : {&base, &other}) {
    const auto processes = static_cast<double>(std::max<std::size_t>(side->repeats.size(), 1));
    weight += (processes > 2 ? median_cost : 1) / processes;
    degrees += processes - 1;
    if (processes > 1) {
      scatter += detail::log_scatter(side->repeats);
    } else if (side->samples.size() > 1) {
      detail::add_drift(errors, side->samples);
    } else {
      return result;
    }
  }
  result.repeated = degrees > 0;
  const double variance = result.repeated ? scatter / degrees : usual_spread * usual_spread;
  const double least = detail::unsteady_spread(std::max(detail::step_scatter(base), detail::step_scatter(other)));
  result.unsteady = least * least > variance;
  errors.add(weight * variance, result.repeated ? degrees : INFINITY);
  if (result.unsteady) errors.add(weight * (least * least - variance), INFINITY);
  if (!std::isfinite(errors.variance)) return result;  // a time of 0
  result.low = result.ratio / std::exp(errors.half_width());
  result.high = result.ratio * std::exp(errors.half_width());
  return result;
}

/// Whether `throughput`, the other's over the base's, is clearly below 1, and below what the medians explain. It is a
/// mean, so beside the interval of `speed` it has the error of one, which keeps a single slow step from counting.
inline bool loses_to_stalls(double throughput, const SpeedUp& speed, const Series& base, const Series& other) {
  constexpr double negligible = 1.01;
  if (!speed.high || throughput * negligible >= speed.ratio) return false;
  const double of_means = 1.96 * std::sqrt(detail::mean_variance(base.samples) + detail::mean_variance(other.samples));
  return -std::log(throughput) > std::hypot(std::log(*speed.high / speed.ratio), of_means);
}

}  // namespace headroom
