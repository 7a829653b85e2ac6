// Runs one case's steps, and keeps their times and losses.
#pragma once

#include <headroom/data/source.hpp>
#include <headroom/measure/card_monitor.hpp>
#include <headroom/measure/meter.hpp>
#include <headroom/measure/safety.hpp>
#include <headroom/measure/schedule.hpp>
#include <headroom/measure/step.hpp>
#include <headroom/measure/step_graph.hpp>
#include <headroom/ops/dispatch.hpp>
#include <headroom/result/result.hpp>

#include <bit>

namespace headroom {

class StepLoop {
 public:
  struct Parts {
    Step& step;
    Source& source;
    const Meter& meter;
    const Settings& settings;
    const DeviceInfo& device;
    const Request& request;
    const Heartbeat& heartbeat;
    Peers* peers = nullptr;
  };

  explicit StepLoop(const Parts& parts)
      : parts_(parts),
        device_(parts.device.id),
        wants_graph_(parts.settings.kernels == Kernels::tuned && parts.settings.graph && device_.is_cuda() &&
                     !parts.settings.timing.epochs && !loads_only()) {
    if (wants_graph_ && parts.peers != nullptr) {
      wants_graph_ = false;
      ops::note("Ranks do not replay the step as a CUDA graph; graph = false gives one process the same step.");
    }
  }

  /// `since_start` began before the model was built.
  void run(Case& measured, const Stopwatch& since_start) {
    const TimingOptions& timing = parts_.settings.timing;
    if (parts_.request.purpose == Purpose::timed) {
      Schedule schedule(timing, parts_.request.brief);
      if (!timing.epochs) warm_up(schedule);
      measured.setup_s = since_start.seconds();
      time(schedule, measured);
    }
    // The optimizer's state is made by the first update, so only a step after that has the true peak.
    while (!usable() || (training() && steps_ == first_update_)) advance();

    const auto finite = [](double loss) { return std::isfinite(loss) ? std::optional(loss) : std::nullopt; };
    measured.loss = {finite(first_loss_), finite(parts_.step.loss()), steps_};
    if (parts_.settings.kernels == Kernels::tuned) measured.graph = replaying_;
  }

  [[nodiscard]] bool never_updated() const { return training() && !first_update_; }
  [[nodiscard]] std::optional<std::int64_t> growth() const { return steady_growth(held_); }

 private:
  // The loss scale starts at 2^16 and halves on each overflow; by then it is far below 1.
  static constexpr std::int64_t most_skipped_updates = 40;

  struct Samples {
    std::vector<double> step, wait, forward, backward, optimizer, exposed, epoch;
  };

  [[nodiscard]] bool training() const { return parts_.settings.mode == Mode::train; }
  [[nodiscard]] bool loads_only() const { return parts_.settings.mode == Mode::load; }

  /// Whether steps are now what they will be for the rest of a run.
  [[nodiscard]] bool usable() const {
    return steps_ > 0 && wants_graph_ == replaying_ && (!never_updated() || steps_ >= most_skipped_updates);
  }

  /// Ranks must run the same steps, so what depends on a clock is the first one's choice. Asking it takes time, so
  /// that is done more and more rarely.
  bool agreed(bool enough, bool by_clock, std::int64_t steps) {
    if (parts_.peers == nullptr || !by_clock) return enough;
    const auto stride = std::bit_floor(static_cast<std::uint64_t>(steps) / 8 | 1U);
    return steps % stride == 0 && parts_.peers->any(enough && parts_.peers->share.rank == 0);
  }

  void warm_up(const Schedule& schedule) {
    const bool changes_after_start = wants_graph_ || parts_.step.scales_loss();
    Stopwatch since_first;
    const bool by_clock = !parts_.settings.timing.warmup;
    while (!agreed(schedule.warm(steps_, since_first.seconds()), by_clock, steps_) ||
           (changes_after_start && !usable())) {
      advance();
      if (steps_ == 1) since_first = {};
    }
  }

  void time(Schedule& schedule, Case& measured) {
    std::optional<CardMonitor> monitor;
    if (parts_.device.pci_bus_id) monitor.emplace(*parts_.device.pci_bus_id);
    Samples samples;
    if (parts_.peers != nullptr) parts_.peers->any(false);  // so that all windows open together
    parts_.source.start_window();
    const Stopwatch window;
    if (const auto epochs = parts_.settings.timing.epochs) {
      for (int epoch = 0; epoch < *epochs; ++epoch) time_epoch(samples);
    } else {
      const bool by_clock = !parts_.settings.timing.steps;
      // The schedule may say so only once, and between two votes.
      for (bool done = false; !agreed(done, by_clock, std::ssize(samples.step));) {
        advance(&samples);
        done = done || schedule.done(samples.step, window.seconds());
      }
    }
    const auto items = std::ssize(samples.step) * parts_.request.batch * parts_.request.micro_batches;
    const Stopwatch restocking;
    measured.loading = parts_.source.end_window(items);
    if (measured.loading) {
      samples.step.back() += restocking.ms();
      samples.wait.back() += restocking.ms();
      measured.loading->find_limit(window.seconds(), !loads_only());
    }
    measured.window_s = window.seconds();
    measured.items_per_s = static_cast<double>(items) / *measured.window_s;
    if (monitor) measured.card = monitor->finish(*measured.items_per_s);

    measured.stable = schedule.stable();
    measured.epoch_s = series_of(samples.epoch);
    if (!measured.epoch_s) measured.step_ms = series_of(samples.step);
    measured.data_wait_ms = series_of(samples.wait);
    if (!loads_only()) measured.forward_ms = series_of(samples.forward);
    if (!training()) return;
    measured.backward_ms = series_of(samples.backward);
    measured.optimizer_ms = series_of(samples.optimizer);
    measured.exposed_communication_ms = series_of(samples.exposed);
  }

  void time_epoch(Samples& samples) {
    const Stopwatch epoch;
    parts_.source.rewind(true);
    for (std::int64_t done = 0; done < parts_.source.batches_per_epoch(); done += parts_.request.micro_batches) {
      advance(&samples);
    }
    samples.epoch.push_back(epoch.seconds());
  }

  void advance(Samples* samples = nullptr) {
    const Stopwatch clock;
    std::vector<Batch> batches(parts_.request.micro_batches);
    for (Batch& batch : batches) {
      if (loads_only() && parts_.source.resident()) parts_.source.rewind(true);
      batch = parts_.source.next();
    }
    const double wait_ms = clock.ms();
    launch(batches);
    synchronize(device_);
    if (samples != nullptr) {
      samples->step.push_back(clock.ms());
      samples->wait.push_back(wait_ms);
      const PhaseTimes phases = parts_.step.times();
      samples->forward.push_back(phases.forward_ms);
      samples->backward.push_back(phases.backward_ms);
      samples->optimizer.push_back(phases.optimizer_ms);
      if (phases.exposed_ms) samples->exposed.push_back(*phases.exposed_ms);
    }
    if (++steps_ == 1) first_loss_ = parts_.step.loss();
    if (never_updated() && !parts_.step.skipped_update()) first_update_ = steps_;
    if (usable()) held_.push_back(parts_.meter.allocated_now());
    parts_.heartbeat();
  }

  void launch(const std::vector<Batch>& batches) {
#ifdef HEADROOM_CUDA
    // The first step makes handles and state, the second shows whether it can be captured, and the third is.
    if (wants_graph_ && steps_ == 1) {
      if (StepGraph::launch_if_capturable(parts_.step, batches)) return;
      wants_graph_ = false;
      ops::note("The step waits for the device (an .item(), or a copy from the host), so it is not a CUDA graph.");
    }
    if (wants_graph_ && steps_ > 1) {
      if (!graph_) {
        parts_.source.settle();  // another thread's use of the card could spoil the capture
        graph_.emplace(parts_.step, batches);
      }
      replaying_ = true;
      return graph_->launch(batches);
    }
#endif
    parts_.step.launch(batches);
  }

  Parts parts_;
  c10::Device device_;
  bool wants_graph_, replaying_ = false;
  std::int64_t steps_ = 0;
  std::optional<std::int64_t> first_update_;
  double first_loss_ = 0;
  std::vector<std::int64_t> held_;
#ifdef HEADROOM_CUDA
  std::optional<StepGraph> graph_;
#endif
};

}  // namespace headroom
