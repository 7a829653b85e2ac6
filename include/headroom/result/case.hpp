// What one measurement found. A figure that was not measured is empty, and null in JSON.
#pragma once

#include <headroom/result/loading.hpp>

namespace headroom {

/// What was measured, less the batch. Results are joined on it.
struct Subject {
  std::string workload{}, model{};
  Json options = Json::object();
  std::string data = "synthetic";
  std::optional<std::string> sample{};
  std::string precision = "f32", kernels = "stock", mode = "train", device = "cpu";
  std::int64_t ranks = 1;
  Json settings = Json::object();  // other keys that the experiment made an axis, such as "memory.budget"
  HEADROOM_FIELDS(workload, model, options, data, sample, precision, kernels, mode, device, ranks, settings)

  bool operator==(const Subject&) const = default;
};

/// As HEADROOM_FIELDS, for a record that extends Subject.
#define HEADROOM_SUBJECT_FIELDS(...)             \
  static void fields(auto& self, auto&& visit) { \
    ::headroom::Subject::fields(self, visit);    \
    HEADROOM_VISIT_FIELDS(__VA_ARGS__)           \
  }

/// `record` as a finding about `subject`. What measures or checks knows nothing of names.
template <std::derived_from<Subject> R>
R about(const Subject& subject, R record) {
  static_cast<Subject&>(record) = subject;
  return record;
}

enum class Status { ok, tight, oom, skipped, too_large, diverged, timeout, error };
constexpr auto names_of(Status /*tag*/) {
  return std::to_array<std::string_view>(
      {"ok", "tight", "oom", "skipped", "too-large", "diverged", "timeout", "error"});
}
constexpr bool ran(Status status) { return status == Status::ok || status == Status::tight; }
/// Running out of memory is a measurement; these are not.
constexpr bool failed(Status status) {
  return status == Status::diverged || status == Status::timeout || status == Status::error;
}

/// A probe only asks whether a size fits: it has memory figures and no times.
enum class Purpose { timed, probe };
constexpr auto names_of(Purpose /*tag*/) { return std::to_array<std::string_view>({"timed", "probe"}); }

enum class Isolation { fresh_process, shared_process, in_process };
constexpr auto names_of(Isolation /*tag*/) {
  return std::to_array<std::string_view>({"fresh-process", "shared-process", "in-process"});
}

struct Series {
  double median = 0;  // of `repeats` where there are any, so that each process counts once
  std::vector<double> samples{};
  std::vector<double> repeats{};  // the median of each process, where `repeats` was above 1
  HEADROOM_FIELDS(median, samples, repeats)
};

/// Peaks. For an `oom` case they are what had been reached when it failed.
struct Memory {
  std::optional<std::int64_t> allocated_bytes{}, reserved_bytes{}, process_bytes{}, budget_bytes{};
  std::optional<std::int64_t> safe_bytes{};  // the most that `process_bytes` may be in a safe case
  std::optional<std::int64_t> weights_bytes{}, gradients_bytes{}, optimizer_bytes{}, rest_bytes{};
  std::optional<std::string> process_source{};  // nvml-process | card-rise | card-used | resident
  std::optional<std::int64_t> allocator_retries{}, allocator_ooms{};
  std::optional<std::int64_t> growth_bytes_per_step{};  // set only where memory kept growing
  HEADROOM_FIELDS(allocated_bytes, reserved_bytes, process_bytes, budget_bytes, safe_bytes, weights_bytes,
                  gradients_bytes, optimizer_bytes, rest_bytes, process_source, allocator_retries, allocator_ooms,
                  growth_bytes_per_step)
};

struct OtherProcess {
  std::int64_t pid = 0;
  std::optional<std::int64_t> bytes{};
  HEADROOM_FIELDS(pid, bytes)
};

/// The state of the card while the case ran.
struct CardState {
  std::optional<std::int64_t> others_bytes{};  // held by anything but the measured process
  std::vector<OtherProcess> other_processes{};
  std::vector<std::string> throttle_reasons{};  // power-cap | thermal | hardware-slowdown | power-brake
  std::optional<double> throttled_share{};      // of the readings taken in the timed window
  std::optional<std::int64_t> sm_clock_mhz{}, max_sm_clock_mhz{};
  std::optional<double> joules_per_item{};
  std::optional<bool> other_run{};  // whether another run timed on the card during the window
  HEADROOM_FIELDS(others_bytes, other_processes, throttle_reasons, throttled_share, sm_clock_mhz, max_sm_clock_mhz,
                  joules_per_item, other_run)
};

struct DensityInput {
  std::vector<std::int64_t> shape{};
  std::optional<double> sum{};
  HEADROOM_FIELDS(shape, sum)
};

struct Loss {
  std::optional<double> first{}, last{};  // empty when not finite
  std::int64_t steps = 0;
  HEADROOM_FIELDS(first, last, steps)
};

struct RankFigures {
  std::int64_t rank = 0;
  std::string host{}, device{}, device_name{};
  std::optional<std::int64_t> allocated_bytes{}, process_bytes{}, budget_bytes{};
  std::optional<double> waiting_ms{};  // after its last gradient, for communication and for slower ranks
  HEADROOM_FIELDS(rank, host, device, device_name, allocated_bytes, process_bytes, budget_bytes, waiting_ms)
};

struct Scaling {
  double efficiency = 1;  // a rank's throughput, over that with `base_ranks`
  std::int64_t base_ranks = 1;
  HEADROOM_FIELDS(efficiency, base_ranks)
};

struct Case : Subject {
  std::int64_t batch = 1;
  std::int64_t micro_batches = 1;  // batches whose gradients one step accumulated
  Purpose purpose = Purpose::timed;
  Isolation isolation = Isolation::fresh_process;
  Status status = Status::error;
  std::optional<std::string> message{};
  std::vector<std::string> notes{};  // what a reader needs to interpret the figures
  std::optional<std::int64_t> parameters{};
  std::optional<DensityInput> input{};
  Memory memory{};
  std::optional<Series> step_ms{}, forward_ms{}, backward_ms{}, optimizer_ms{}, data_wait_ms{};
  std::optional<Series> epoch_s{};  // the published method: cold, with loading
  std::optional<bool> stable{};     // whether the median settled, where `steps` was not given
  std::optional<double> items_per_s{};
  std::optional<std::int64_t> flops_per_item{};
  std::optional<double> tflops{}, peak_tflops{}, mfu{};  // mfu is a fraction of 1
  std::optional<Loss> loss{};
  std::optional<CardState> card{};
  std::optional<bool> graph{};           // whether the step was replayed as a CUDA graph
  std::vector<std::string> stock_ops{};  // in a tuned case, the ops that ran in stock form
  std::optional<double> setup_s{}, wall_s{};
  std::optional<double> window_s{}, share_of_synthetic{};
  std::optional<Loading> loading{};
  std::optional<std::string> backend{};  // nccl | gloo, for a case that ran on c10d
  std::optional<Scaling> scaling{};
  std::optional<Series> exposed_communication_ms{};
  std::optional<std::int64_t> worst_rank{};  // whose status and memory the case has
  std::vector<RankFigures> each_rank{};
  HEADROOM_SUBJECT_FIELDS(batch, micro_batches, purpose, isolation, status, message, notes, parameters, input, memory,
                          step_ms, forward_ms, backward_ms, optimizer_ms, data_wait_ms, epoch_s, stable, items_per_s,
                          flops_per_item, tflops, peak_tflops, mfu, loss, card, graph, stock_ops, setup_s, wall_s,
                          window_s, share_of_synthetic, loading, backend, scaling, exposed_communication_ms, worst_rank,
                          each_rank)
};

/// A size that does not fit has no speed.
inline void forget_times(Case& c) {
  c.step_ms = c.forward_ms = c.backward_ms = c.optimizer_ms = c.data_wait_ms = c.epoch_s = std::nullopt;
  c.items_per_s = c.tflops = c.mfu = c.window_s = std::nullopt;
  c.exposed_communication_ms.reset();
  c.loading.reset();
}

}  // namespace headroom
