// Watches a card's clock and energy through the timed window, from a thread so that the steps do not wait for NVML.
#pragma once

#include <headroom/measure/bench.hpp>
#include <headroom/measure/card_claim.hpp>
#include <headroom/measure/nvml.hpp>
#include <headroom/result/statistics.hpp>

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

namespace headroom {

class CardMonitor {
 public:
  explicit CardMonitor(const std::string& pci_bus_id)
      : card_(pci_bus_id),
        claim_(pci_bus_id),
        contested_(claim_.contested()),
        thread_([this](const std::stop_token& stop) { watch(stop); }) {}

  CardState finish(double items_per_s) {
    thread_.request_stop();
    thread_.join();
    if (clocks_.empty()) read_clock();
    CardState state{.throttle_reasons = {reasons_.begin(), reasons_.end()},
                    .max_sm_clock_mhz = card_.max_sm_clock_mhz()};
    state.other_run = contested_ || claim_.contested();
    if (readings_ > 0) state.throttled_share = static_cast<double>(throttled_) / readings_;
    if (!clocks_.empty()) state.sm_clock_mhz = std::llround(median(clocks_));
    // The counter moves some ten times a second, so a short window would give a wrong figure.
    constexpr double least_seconds = 0.7;
    if (energy_.size() > 2 && energy_.back().seconds - energy_[1].seconds >= least_seconds) {
      const double joules = 1e-3 * static_cast<double>(energy_.back().millijoules - energy_[1].millijoules);
      state.joules_per_item = joules / (energy_.back().seconds - energy_[1].seconds) / items_per_s;
    }
    return state;
  }

 private:
  struct Energy {
    double seconds;
    std::int64_t millijoules;
  };

  void watch(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    const Stopwatch clock;
    while (!sleeper.wait_for(lock, stop, std::chrono::milliseconds(40), [&] { return stop.stop_requested(); })) {
      read_clock();
      contested_ = contested_ || claim_.contested();
      // Only a change dates a reading, so the first is never used.
      const auto energy = card_.millijoules();
      if (energy && (energy_.empty() || energy != energy_.back().millijoules)) {
        energy_.push_back({clock.seconds(), *energy});
      }
    }
  }

  void read_clock() {
    if (const auto mhz = card_.sm_clock_mhz()) clocks_.push_back(static_cast<double>(*mhz));
    if (const auto reasons = card_.throttle_reasons()) {
      ++readings_;
      throttled_ += reasons->empty() ? 0 : 1;
      reasons_.insert(reasons->begin(), reasons->end());
    }
  }

  nvml::Card card_;
  CardClaim claim_;
  bool contested_;
  std::vector<double> clocks_;
  std::vector<Energy> energy_;
  std::set<std::string> reasons_;
  int readings_ = 0, throttled_ = 0;
  std::jthread thread_;
};

}  // namespace headroom
