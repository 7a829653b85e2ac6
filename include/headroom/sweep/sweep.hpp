// What a sweep is, and the one loop that drives it.
#pragma once

#include <headroom/measure/bench.hpp>
#include <headroom/result/result.hpp>

namespace headroom {

template <class S>
concept Sweep = Record<typename S::Options> && std::constructible_from<S, const typename S::Options&> &&
                requires(S sweep, const Case& measured) {
                  { S::type } -> std::convertible_to<std::string_view>;      // as spelt in TOML and results
                  { sweep.next() } -> std::same_as<std::optional<Request>>;  // empty when done
                  sweep.record(measured);  // out of memory is an outcome, not an error
                  { sweep.recommend() } -> std::same_as<Recommendation>;
                  { sweep.expected_requests() } -> std::convertible_to<std::size_t>;  // for the time remaining
                };

using Measure = std::function<Case(const Request&)>;

/// Adds the sweep's cases and its recommendation to `result`, and calls `recorded` after each case. A size that is
/// measured twice, as a probe and then timed, keeps the later case.
template <Sweep S>
void drive(S sweep, const Subject& subject, const Measure& measure, Result& result,
           const std::function<void(const Case&)>& recorded) {
  while (const std::optional<Request> request = sweep.next()) {
    const auto same_size = [&](const Case& other) {
      return other.batch == request->batch && static_cast<const Subject&>(other) == subject;
    };
    Case measured;
    if (request->skip) {
      measured.status = Status::skipped;
      measured.message = request->skip;
    } else {
      measured = measure(*request);
    }
    measured = about(subject, std::move(measured));
    measured.batch = request->batch;
    measured.micro_batches = request->micro_batches;
    sweep.record(measured);
    const auto earlier = std::ranges::find_if(result.cases, same_size);
    recorded((earlier == result.cases.end() ? result.cases.emplace_back() : *earlier) = std::move(measured));
  }
  Recommendation recommendation = about(subject, sweep.recommend());
  recommendation.sweep = S::type;
  if (const DeviceInfo* device = result.machine.find(subject.device)) recommendation.device_name = device->name;
  result.recommendations.push_back(std::move(recommendation));
}

/// The cases of one sweep, by batch size.
using Cases = std::map<std::int64_t, Case>;

inline constexpr std::int64_t batch_limit = 1 << 30;

inline void expect_batch(std::string_view key, std::int64_t batch) {
  expect(batch >= 1 && batch <= batch_limit, key, fmt::format("an integer from 1 to {}", batch_limit), batch);
}

inline bool is_safe(const Case& measured) { return measured.status == Status::ok; }
inline bool has_run(const Case& measured) { return ran(measured.status); }

inline const Case* largest_where(const Cases& cases, const auto& holds) {
  const auto found = std::find_if(cases.rbegin(), cases.rend(), [&](const auto& each) { return holds(each.second); });
  return found == cases.rend() ? nullptr : &found->second;
}

inline std::optional<std::int64_t> batch_of(const Case* measured) {
  return measured == nullptr ? std::nullopt : std::optional(measured->batch);
}

}  // namespace headroom
