// How a model is run and measured. The members are the keys of an experiment file.
#pragma once

#include <headroom/config/bytes.hpp>

#include <filesystem>

namespace headroom {

enum class Kernels { stock, tuned };
constexpr auto names_of(Kernels /*tag*/) { return std::to_array<std::string_view>({"stock", "tuned"}); }

enum class Mode { train, infer, load };
constexpr auto names_of(Mode /*tag*/) { return std::to_array<std::string_view>({"train", "infer", "load"}); }

enum class OptimizerType { adam, adamw, sgd };
constexpr auto names_of(OptimizerType /*tag*/) { return std::to_array<std::string_view>({"adam", "adamw", "sgd"}); }

/// Whose memory is ours: NVML's figure for this process, or the rise in the card's used memory.
enum class Accounting { process, card };
constexpr auto names_of(Accounting /*tag*/) { return std::to_array<std::string_view>({"process", "card"}); }

/// A path option. In an experiment file it is relative to that file.
struct Path {
  std::filesystem::path value{};

  static Path parse(const Json& json) { return {decode<std::string>(json)}; }
  [[nodiscard]] std::string text() const { return value.string(); }
};

struct OptimizerOptions {
  OptimizerType type = OptimizerType::adam;
  double lr = 1e-4;
  HEADROOM_FIELDS(type, lr)

  void check() const { expect(lr >= 0 && std::isfinite(lr), "lr", "a number that is not negative", lr); }
};

struct MemoryOptions {
  std::optional<Bytes> budget{};
  double max_share = 0.9;
  Bytes reserve{500 * MiB};
  Accounting accounting = Accounting::process;
  HEADROOM_FIELDS(budget, max_share, reserve, accounting)

  [[nodiscard]] std::int64_t budget_within(std::int64_t possible) const {
    return budget ? std::min(budget->count, possible) : possible;
  }

  void check() const {
    expect(!budget || budget->count > 0, "budget", "more than nothing", budget);
    expect(max_share > 0 && max_share <= 1, "max_share", "a share above 0 and at most 1", max_share);
  }
};

struct TimingOptions {
  std::optional<int> warmup{}, steps{}, epochs{};
  int repeats = 1;
  double timeout = 900;  // seconds without progress
  double limit = 5;      // seconds to wait for a stable median, without `steps`
  HEADROOM_FIELDS(warmup, steps, epochs, repeats, timeout, limit)

  void check() const {
    const auto expect_count = [](std::string_view key, int count, int least) {
      expect(count >= least && count <= 1'000'000, key, fmt::format("an integer from {} to 1000000", least), count);
    };
    expect_count("warmup", warmup.value_or(0), 0);
    expect_count("steps", steps.value_or(1), 1);
    expect_count("epochs", epochs.value_or(1), 1);
    expect_count("repeats", repeats, 1);
    expect(!epochs || !(steps || warmup), "epochs", "either epochs, or warmup and steps", epochs);
    expect(timeout > 0 && std::isfinite(timeout), "timeout", "seconds above 0", timeout);
    expect(limit > 0 && std::isfinite(limit), "limit", "seconds above 0", limit);
  }
};

struct ParallelOptions {
  Bytes bucket{25 * MiB};
  bool find_unused = false;
  bool always = false;  // whether one rank goes through c10d too, and so holds the buckets
  HEADROOM_FIELDS(bucket, find_unused, always)

  void check() const { expect(bucket.count > 0, "bucket", "more than nothing", bucket); }
};

struct Settings {
  Kernels kernels = Kernels::stock;
  Mode mode = Mode::train;
  std::string device = "auto";
  bool graph = true;   // whether `tuned` replays the step as a CUDA graph
  bool hopper = true;  // whether `tuned` may use the kernels that need a Hopper card
  bool verify = false;
  std::int64_t seed = 0;
  std::optional<double> peak_tflops{};
  OptimizerOptions optimizer{};
  MemoryOptions memory{};
  TimingOptions timing{};
  int ranks = 1;
  ParallelOptions parallel{};
  HEADROOM_FIELDS(kernels, mode, device, graph, hopper, verify, seed, peak_tflops, optimizer, memory, timing, ranks,
                  parallel)

  /// Whether cases run on c10d.
  [[nodiscard]] bool is_parallel() const { return ranks > 1 || parallel.always; }

  void check() const {
    constexpr std::string_view indexed = "cuda:";
    const auto digit = [](unsigned char c) { return std::isdigit(c) != 0; };
    const bool numbered = device.size() > indexed.size() && device.size() <= indexed.size() + 2 &&
                          same_name(device.substr(0, indexed.size()), indexed) &&
                          std::ranges::all_of(device.substr(indexed.size()), digit);
    expect(numbered || same_name(device, "auto") || same_name(device, "cpu") || same_name(device, "cuda"), "device",
           "one of auto, cpu, cuda, cuda:N", device);
    expect(ranks >= 1 && ranks <= 65536, "ranks", "an integer from 1 to 65536", ranks);
    expect(seed >= 0, "seed", "an integer that is not negative", seed);
    expect(!peak_tflops || (*peak_tflops > 0 && std::isfinite(*peak_tflops)), "peak_tflops", "a rate above 0",
           peak_tflops);
  }
};

}  // namespace headroom
