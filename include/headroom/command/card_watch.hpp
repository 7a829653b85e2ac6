// The memory that a program's processes hold on a card: NVML's figures for them or, where NVML cannot see them, the
// rise in the card's used memory.
#pragma once

#include <headroom/command/watch.hpp>
#include <headroom/measure/nvml.hpp>

#include <thread>

namespace headroom::command {

class CardWatch final : public Watch {
 public:
  CardWatch(const std::string& pci_bus_id, const MemoryOptions& options, bool wait_for_work)
      : card_(pci_bus_id), by_process_(options.accounting == Accounting::process), wait_for_work_(wait_for_work) {
    const auto memory = card_.memory();
    if (!memory)
      throw std::runtime_error(
          "NVML (libnvidia-ml.so.1) gives no memory figures for the card, so a command cannot be watched on it");
    before_ = *memory;
    least_free_ = before_.free;
    budget_ = options.budget_within(before_.free);
    others_before_ = card_.processes();
    for (const OtherProcess& other : others_before_) others_.insert(static_cast<pid_t>(other.pid));
    unlisted_before_ = before_.used - held_by(others_, others_before_);
  }

  void sample(const Pids& processes) override {
    ours_.insert(processes.begin(), processes.end());
    const Reading now = read();
    peak_listed_ = std::max(peak_listed_, now.listed);
    peak_rise_ = std::max(peak_rise_, now.rise);
    if (since_activity_.seconds() < 0.05) return;
    since_activity_ = {};
    busy_ = busy_for_us();
    if (!peak()) busy_before_ = busy_.value_or(false);
  }

  /// The driver may free a dead process's memory late. If it stops falling, it is someone else's.
  void finish(const Ending& /*ending*/, const Heartbeat& heartbeat) override {
    constexpr double patience_s = 3;
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    for (Stopwatch since_fall; since_fall.seconds() < patience_s;) {
      const Reading now = read();
      const std::int64_t held = std::max(now.listed, now.rise);
      if (held < least_context) return;
      if (held < least) since_fall = {};
      least = std::min(least, held);
      heartbeat();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  void describe(Case& measured) const override {
    measured.card = {.others_bytes = before_.used, .other_processes = others_before_};
    if (!peak()) return;
    measured.memory.process_source = peak_listed_ > 0 ? "nvml-process" : "card-rise";
    if (peak_listed_ == 0) measured.notes.emplace_back(nvml::card_rise_note);
    // With nobody else on the card, what was busy before was the run before this one.
    if (!wait_for_work_ || !busy_ || (busy_before_ && before_.used >= least_context)) {
      measured.notes.emplace_back(
          "run_for counts from when the program first held memory on the card, not from its first kernels: make sure "
          "that it covers loading and compiling.");
    }
  }

  [[nodiscard]] std::int64_t budget() const override { return budget_; }
  [[nodiscard]] std::optional<std::int64_t> peak() const override {
    if (peak_listed_ > 0) return peak_listed_;
    return peak_rise_ >= least_context ? std::optional(peak_rise_) : std::nullopt;
  }
  [[nodiscard]] bool working() const override { return peak() && (!wait_for_work_ || busy_.value_or(true)); }
  [[nodiscard]] bool exhausted() const override { return least_free_ < 256 * MiB; }

 private:
  static constexpr std::int64_t least_context = 32 * MiB;  // a smaller rise is not a CUDA program

  struct Reading {
    std::int64_t listed = 0, rise = 0;
  };

  [[nodiscard]] std::int64_t held_by(const Pids& pids, const std::vector<OtherProcess>& listed) const {
    std::int64_t bytes = 0;
    for (const OtherProcess& each : listed) {
      if (by_process_ && pids.contains(static_cast<pid_t>(each.pid))) bytes += each.bytes.value_or(0);
    }
    return bytes;
  }

  /// Work that the driver puts down to others does not count. Empty where the driver does not say.
  [[nodiscard]] std::optional<bool> busy_for_us() const {
    const std::optional<bool> busy = card_.busy();
    if (busy != true || others_.empty()) return busy;
    const Pids workers = card_.busy_processes();
    return workers.empty() || !std::ranges::includes(others_, workers);
  }

  /// The rise leaves out what NVML lists for others, where it lists anything.
  Reading read() {
    const auto listed = card_.processes();
    for (const OtherProcess& each : listed) {
      // An id that does not exist here may be one of ours as the host of a container knows it.
      const auto pid = static_cast<pid_t>(each.pid);
      if (!ours_.contains(pid) && !others_.contains(pid) && is_stranger(pid)) others_.insert(pid);
    }
    const nvml::CardMemory memory = card_.memory().value_or(before_);
    least_free_ = std::min(least_free_, memory.free);
    // Others may take or free memory between two calls, which must not pass for a peak of ours.
    std::int64_t theirs = held_by(others_, listed);
    if (theirs > 0) theirs = std::max(theirs, held_by(others_, card_.processes()));
    return {held_by(ours_, listed), memory.used - theirs - unlisted_before_};
  }

  /// Whether it exists here and does not descend from us: a process of the program may be newer than `ours_`.
  static bool is_stranger(pid_t pid) {
    for (auto ancestor = parent_of(pid); ancestor; ancestor = parent_of(*ancestor)) {
      if (ancestor == 0 || ancestor == getpid()) return ancestor == 0;
    }
    return false;
  }

  nvml::Card card_;
  bool by_process_, wait_for_work_;
  nvml::CardMemory before_;
  std::vector<OtherProcess> others_before_;
  Pids ours_, others_;
  std::int64_t budget_ = 0, unlisted_before_ = 0, least_free_ = 0, peak_listed_ = 0, peak_rise_ = 0;
  std::optional<bool> busy_ = false;
  bool busy_before_ = false;
  Stopwatch since_activity_;
};

}  // namespace headroom::command
