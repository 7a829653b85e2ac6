// The few NVML queries that we use. The library comes with the driver, so it is loaded when first needed, and the
// declarations here follow its stable C interface. A figure that the driver does not give is empty.
#pragma once

#include <headroom/result/case.hpp>

#include <dlfcn.h>

#include <chrono>
#include <set>

namespace headroom::nvml {

namespace detail {
template <class... Arguments>
bool call_in(void* library, const char* name, Arguments... arguments) {
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

template <class... Arguments>
bool call(const char* name, Arguments... arguments) {
  static void* const library = [] {
    void* loaded = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    return call_in(loaded, "nvmlInit_v2") ? loaded : nullptr;
  }();
  return call_in(library, name, arguments...);
}
}  // namespace detail

inline std::optional<std::string> driver_version() {
  std::array<char, 80> text{};
  if (!detail::call("nvmlSystemGetDriverVersion", text.data(), unsigned{text.size()})) return std::nullopt;
  return text.data();
}

inline unsigned card_count() {
  unsigned count = 0;
  return detail::call("nvmlDeviceGetCount_v2", &count) ? count : 0;
}

inline constexpr std::string_view card_rise_note =
    "Process memory is the rise in the card's used memory, not NVML's figure for the process.";

struct CardMemory {
  std::int64_t used = 0, free = 0;  // `used` leaves out what the driver reserves, as nvidia-smi does
};

class Card {
 public:
  explicit Card(const std::string& pci_bus_id) {
    if (!detail::call("nvmlDeviceGetHandleByPciBusId_v2", pci_bus_id.c_str(), &handle_)) handle_ = nullptr;
  }

  [[nodiscard]] std::optional<CardMemory> memory() const {
    struct {
      unsigned version;
      std::uint64_t total, reserved, free, used;
    } memory{};
    memory.version = sizeof(memory) | 2U << 24U;
    if (!query("nvmlDeviceGetMemoryInfo_v2", &memory)) return std::nullopt;
    return CardMemory{static_cast<std::int64_t>(memory.used), static_cast<std::int64_t>(memory.free)};
  }

  /// Compute and graphics processes. In a container their ids may be the host's.
  [[nodiscard]] std::vector<OtherProcess> processes() const {
    struct Entry {
      unsigned pid;
      std::int64_t bytes;  // -1 where the driver does not know, as under WSL
      unsigned gpu_instance, compute_instance;
    };
    std::vector<OtherProcess> found;
    for (const char* name : {"nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetGraphicsRunningProcesses_v3"}) {
      std::vector<Entry> entries(512);
      auto count = static_cast<unsigned>(entries.size());
      entries.resize(query(name, &count, entries.data()) ? count : 0);
      for (const Entry& entry : entries) {
        if (std::ranges::find(found, entry.pid, &OtherProcess::pid) != found.end()) continue;
        found.push_back({entry.pid, entry.bytes < 0 ? std::nullopt : std::optional(entry.bytes)});
      }
    }
    return found;
  }

  /// Whether kernels are running. NVML averages over a sixth of a second to a second, so this lags by that much.
  [[nodiscard]] std::optional<bool> busy() const {
    struct {
      unsigned kernels, memory;
    } percent{};
    return query("nvmlDeviceGetUtilizationRates", &percent) ? std::optional(percent.kernels > 0) : std::nullopt;
  }

  /// Those that ran kernels in the last second, where the driver says.
  [[nodiscard]] std::set<pid_t> busy_processes() const {
    struct Sample {
      pid_t pid;
      std::uint64_t microseconds;
      unsigned kernels, memory, encoder, decoder;
    };
    using namespace std::chrono;
    const std::uint64_t since = duration_cast<microseconds>((system_clock::now() - 1s).time_since_epoch()).count();
    std::vector<Sample> samples(512);
    auto count = static_cast<unsigned>(samples.size());
    samples.resize(query("nvmlDeviceGetProcessUtilization", samples.data(), &count, since) ? count : 0);
    std::set<pid_t> workers;
    for (const Sample& sample : samples) {
      if (sample.kernels > 0) workers.insert(sample.pid);
    }
    return workers;
  }

  [[nodiscard]] std::optional<std::int64_t> sm_clock_mhz() const {
    return read<unsigned>("nvmlDeviceGetClockInfo", sm);
  }
  [[nodiscard]] std::optional<std::int64_t> max_sm_clock_mhz() const {
    return read<unsigned>("nvmlDeviceGetMaxClockInfo", sm);
  }
  [[nodiscard]] std::optional<std::int64_t> millijoules() const {
    return read<std::uint64_t>("nvmlDeviceGetTotalEnergyConsumption");
  }

  /// What is holding the clock down now, idling aside.
  [[nodiscard]] std::optional<std::vector<std::string>> throttle_reasons() const {
    const auto mask = read<std::uint64_t>("nvmlDeviceGetCurrentClocksEventReasons");
    if (!mask) return std::nullopt;
    std::vector<std::string> reasons;
    for (const auto& [bits, name] :
         {std::pair{0x04, "power-cap"}, {0x08, "hardware-slowdown"}, {0x60, "thermal"}, {0x80, "power-brake"}}) {
      if ((*mask & bits) != 0) reasons.emplace_back(name);
    }
    return reasons;
  }

 private:
  static constexpr int sm = 1;  // NVML_CLOCK_SM

  bool query(const char* name, auto... arguments) const {
    return handle_ != nullptr && detail::call(name, handle_, arguments...);
  }
  template <class Value>
  std::optional<std::int64_t> read(const char* name, auto... arguments) const {
    Value value{};
    return query(name, arguments..., &value) ? std::optional(static_cast<std::int64_t>(value)) : std::nullopt;
  }

  void* handle_ = nullptr;
};

}  // namespace headroom::nvml
