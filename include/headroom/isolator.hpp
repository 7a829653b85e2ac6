// Does all that touches a device in child processes, so that the parent can go on forking.
#pragma once

#include <headroom/catalog.hpp>
#include <headroom/measure/machine.hpp>
#include <headroom/measure/worker.hpp>

namespace headroom {

class Isolator {
 public:
  /// `waiting` is called several times a second while a child works.
  Isolator(const Catalog& catalog, std::function<void()> waiting) : catalog_(catalog), waiting_(std::move(waiting)) {}

  /// The child that looks has run nothing, so it goes on to take the first case.
  Machine machine(bool with_cards) { return decode<Machine>(ask({{"machine", with_cards}}, {})); }

  Case measure(const Job& job, const DeviceInfo& device, const Request& request) {
    if (request.fresh || used_for_ != job.subject) retire_if_used();
    const bool shared = used_for_ && catalog_.is_network(job);  // a command is a new process each time
    const Isolation isolation = shared ? Isolation::shared_process : Isolation::fresh_process;
    used_for_ = job.subject;
    const Worker::Limits allowed = limits(job);
    Case measured;
    try {
      measured =
          decode<Case>(ask({{"job", encode(job)}, {"device", encode(device)}, {"request", encode(request)}}, allowed));
    } catch (const WorkerLost& lost) {
      measured = lost.as_case(allowed);
    }
    measured.isolation = isolation;
    // The allocator's own refusal leaves a process sound. Any other failure may not.
    const bool refused = measured.status == Status::oom && measured.memory.allocator_ooms > 0;
    if (!ran(measured.status) && !refused) retire_if_used();
    return measured;
  }

  Verification check_numerics(const Job& job) {
    retire_if_used();
    used_for_ = job.subject;
    Verification found;
    try {
      found = decode<Verification>(ask({{"job", encode(job)}}, {job.settings.timing.timeout}));
    } catch (const WorkerLost& lost) {
      found.summary = fmt::format("could not be verified: {}", lost.what());
    }
    retire_if_used();
    return about(job.subject, std::move(found));
  }

  /// Frees the device.
  void retire_if_used() {
    if (std::exchange(used_for_, std::nullopt)) worker_.reset();
  }

 private:
  /// The child counts its tensors; this catches what else it takes, before the kernel does.
  [[nodiscard]] Worker::Limits limits(const Job& job) const {
    Worker::Limits limits{job.settings.timing.timeout};
    if (job.subject.device == "cpu" && catalog_.is_network(job)) {
      limits.resident_bytes =
          host::budget_bytes(job.settings.memory, worker_ ? worker_->resident_bytes() : host::resident_bytes());
    }
    return limits;
  }

  Json ask(const Json& question, const Worker::Limits& limits) {
    if (!worker_)
      worker_.emplace([this](const Json& asked, const Heartbeat& heartbeat) { return answer(asked, heartbeat); });
    return worker_->ask(question, limits, waiting_);
  }

  /// Runs in the child.
  Json answer(const Json& question, const Heartbeat& heartbeat) {
    if (question.contains("machine")) return encode(describe_machine(question["machine"]));
    const auto job = decode<Job>(question["job"]);
    if (!question.contains("request")) return encode(catalog_.check_numerics(job, heartbeat));
    if (!bench_) bench_ = catalog_.bench(job, decode<DeviceInfo>(question["device"]));
    return encode(bench_->measure(decode<Request>(question["request"]), heartbeat));
  }

  const Catalog& catalog_;
  std::function<void()> waiting_;
  std::optional<Worker> worker_;
  std::optional<Subject> used_for_;
  std::unique_ptr<Bench> bench_;  // only ever set in a child
};

}  // namespace headroom
