// Measures the memory of any program that takes a batch size, by running it and watching from outside.
#pragma once

#include <headroom/command/card_watch.hpp>
#include <headroom/command/diagnosis.hpp>
#include <headroom/command/log.hpp>
#include <headroom/command/resident_watch.hpp>
#include <headroom/command/work_clock.hpp>
#include <headroom/measure/safety.hpp>
#include <headroom/result/result.hpp>

namespace headroom {

class CommandBench final : public Bench {
 public:
  static constexpr std::string_view type = "command";
  using Options = command::Options;

  static void check(Job& job) { command::refuse_settings(job); }

  CommandBench(Options options, Job job, DeviceInfo device)
      : options_(std::move(options)), job_(std::move(job)), device_(std::move(device)) {}

  Case measure(const Request& request, const Heartbeat& heartbeat) override {
    Case measured;
    measured.notes.emplace_back("Precision, kernels, optimizer and data are the program's own, and it is not timed.");
    try {
      const auto watch = make_watch();
      Run run{command::create_log(job_.log_folder.value, job_.subject.workload, request.batch),
              command::WorkClock(options_.run_for)};
      follow(request.batch, *watch, run, heartbeat);
      describe(*watch, run, measured);
      judge(*watch, run, measured);
    } catch (const std::exception& error) {
      measured.status = Status::error;
      measured.message = error.what();
    }
    if (measured.message) measured.message = command::without_given_secrets(*measured.message, options_);
    return measured;
  }

 private:
  struct Run {
    std::filesystem::path log;
    command::WorkClock clock;
    command::Ending ending{};
    bool hung = false, host_full = false;
  };

  [[nodiscard]] bool on_card() const { return device_.id != "cpu"; }

  [[nodiscard]] std::unique_ptr<command::Watch> make_watch() const {
    if (!on_card()) return std::make_unique<command::ResidentWatch>(job_.settings.memory);
    return std::make_unique<command::CardWatch>(device_.pci_bus_id.value(), job_.settings.memory,
                                                options_.wait_for_work);
  }

  void follow(std::int64_t batch, command::Watch& watch, Run& run, const Heartbeat& heartbeat) const {
    // On a card too, a batch can fill the host, and the kernel would then choose what to kill.
    const std::int64_t least_available = host::available_bytes() / 25;
    // Just before the runner gives up, which could say neither why nor where the log is.
    const double timeout = job_.settings.timing.timeout, patience = timeout - std::min(timeout / 4, 2.0);
    command::Program program(command::invocation_of(options_, batch, device_.id, command::inherited_variables()),
                             run.log);
    command::Descendants processes(program.guardian());
    heartbeat();
    const Stopwatch since_start;
    Stopwatch silence;
    do {
      watch.sample(processes.now());
      if (run.clock.record(since_start.seconds(), watch.peak().value_or(0), watch.working())) {
        heartbeat();
        silence = {};
      }
      run.hung = silence.seconds() > patience;
      run.host_full = host::available_bytes() < least_available;
    } while (!run.hung && !run.host_full && !run.clock.done() && watch.peak() <= watch.budget() &&
             !program.ends_within(on_card() ? 5 : 2));
    heartbeat();
    run.ending = program.finish();
    watch.finish(run.ending, heartbeat);
  }

  void describe(const command::Watch& watch, const Run& run, Case& measured) const {
    measured.memory = {.process_bytes = watch.peak(),
                       .budget_bytes = watch.budget(),
                       .safe_bytes = safe_bytes(watch.budget(), job_.settings.memory, on_card())};
    watch.describe(measured);
    if (run.ending.stopped && run.clock.done()) {
      measured.notes.push_back(fmt::format(
          "The program was stopped after run_for = {:g} s, so a later peak, as in validation, is not counted.",
          options_.run_for));
    }
    if (run.ending.left_processes) {
      measured.notes.emplace_back(
          "The program left processes running. They were ended, so what they would have used is not counted.");
    }
    std::vector<std::string> assignments;
    for (const auto& [name, value] : command::allocator_variables(options_))
      assignments.push_back(fmt::format("{}={}", name, value));
    if (on_card() && !assignments.empty()) {
      measured.notes.push_back(fmt::format("If the program uses JAX or TensorFlow, train as it was measured: with {}.",
                                           fmt::join(assignments, " ")));
    }
  }

  void judge(const command::Watch& watch, const Run& run, Case& measured) const {
    const auto conclude = [&](Status status, std::string message) {
      measured.status = status;
      measured.message = std::move(message);
    };
    const auto report = [&](const std::string& last_lines) {
      return fmt::format("{}; its output is in {}{}", run.ending.text(), run.log.string(),
                         last_lines.empty() ? ", and is empty" : ":\n" + last_lines);
    };
    if (watch.peak() > watch.budget())
      return conclude(Status::oom, "passed the budget of " + readable_bytes(watch.budget()));
    if (run.host_full) return conclude(Status::oom, "stopped as the host's memory was about to run out");

    const command::Output output(command::read_log(run.log));
    if (run.ending.failed() || run.hung || (!run.ending.stopped && output.ends_in_traceback())) {
      const command::Diagnosis found = output.diagnose(watch.exhausted());
      if (found.status == Status::oom) return conclude(found.status, without_advice(found.cause));
      if (!run.hung) return conclude(found.status, report(found.last_lines));
      return conclude(Status::timeout, fmt::format("{}\n{}", report(output.last_lines()), why_hung(watch)));
    }
    if (!watch.peak()) {
      return conclude(
          Status::error,
          fmt::format("{}\n{}", report(output.last_lines()),
                      on_card()
                          ? fmt::format(R"(it never used {}; device = "cpu" measures a program that runs on the CPU)",
                                        device_.id)
                          : "it ended before its memory could be read"));
    }
    judge_memory(measured);
    const auto doubt = [&](const std::string& why) {
      conclude(Status::tight, measured.message ? *measured.message + "; " + why : why);
    };
    if (run.ending.stopped && run.clock.climbing()) {
      doubt(fmt::format(
          "memory was still climbing when it was stopped, after {:.3g} s of work: it leaks, or needs a longer run_for",
          run.clock.worked()));
    }
    if (const auto warning = output.allocator_warning()) doubt("it went on after running short of memory: " + *warning);
  }

  [[nodiscard]] std::string why_hung(const command::Watch& watch) const {
    const std::string why = fmt::format("no progress for {:g} s (timing.timeout): ", job_.settings.timing.timeout);
    if (!watch.peak()) return fmt::format("{}it never used {}", why, device_.id);
    return fmt::format(
        "{}it took {} but left the card idle; if it trains too lightly for NVML to see, set wait_for_work = false", why,
        readable_bytes(*watch.peak()));
  }

  Options options_;
  Job job_;
  DeviceInfo device_;
};

}  // namespace headroom
