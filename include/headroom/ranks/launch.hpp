// What torchrun or Slurm tells a process that it has started.
#pragma once

#include <headroom/config/fields.hpp>

#include <charconv>
#include <functional>

namespace headroom::ranks {

struct Launch {
  std::string launcher{};
  int rank = 0, size = 1;
  int local_rank = 0, local_size = 1;  // on this node
  std::string host{};                  // of the store through which the ranks meet
  int port = 0;
  bool store_is_served = false;  // torchrun serves it itself; otherwise rank 0 does
  bool cards_are_dealt = false;  // Slurm may show each task just its own card
  std::string prefix{};          // of our keys, which a restarted job must not find again

  [[nodiscard]] bool one_node() const { return local_size == size; }
};

inline constexpr const char* loopback = "127.0.0.1";

/// "gpu03" of "gpu[03-05,09],login".
inline std::string first_host(std::string_view list) {
  std::string host;
  bool in_brackets = false, past_first = false;
  for (const char c : list) {
    if (c == '[' || c == ']') {
      in_brackets = c == '[';
      past_first = false;
    } else if (in_brackets && (c == ',' || c == '-')) {
      past_first = true;
    } else if (c == ',') {
      break;
    } else if (!past_first) {
      host += c;
    }
  }
  return host;
}

class Environment {
 public:
  std::function<const char*(const char*)> find = std::getenv;

  [[nodiscard]] std::string text(const char* name, std::optional<std::string> otherwise = {}) const {
    if (const char* value = find(name); value != nullptr && *value != '\0') return value;
    if (!otherwise) throw InputError(fmt::format("this process is one of several ranks, but {} is not set", name));
    return *otherwise;
  }

  [[nodiscard]] int number(const char* name, int least, int most, std::optional<int> otherwise = {}) const {
    if (otherwise && text(name, "").empty()) return *otherwise;
    const std::string given = text(name);
    int value = 0;
    const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), value);
    expect(error == std::errc{} && *end == '\0' && value >= least && value <= most, name,
           fmt::format("an integer from {} to {}", least, most), given);
    return value;
  }
};

namespace detail {
inline constexpr int last_port = 65535, no_limit = std::numeric_limits<int>::max();

inline Launch torchrun_launch(const Environment& variables, int size) {
  Launch launch{.launcher = "torchrun", .size = size};
  launch.rank = variables.number("RANK", 0, size - 1);
  launch.local_size = variables.number("LOCAL_WORLD_SIZE", 1, size);
  launch.local_rank = variables.number("LOCAL_RANK", 0, launch.local_size - 1);
  launch.host = variables.text("MASTER_ADDR");
  launch.port = variables.number("MASTER_PORT", 1, last_port);
  launch.store_is_served = variables.text("TORCHELASTIC_USE_AGENT_STORE", "") == "True";
  launch.prefix = variables.text("TORCHELASTIC_RESTART_COUNT", "0");
  return launch;
}

inline Launch slurm_launch(const Environment& variables, int size) {
  Launch launch{.launcher = "Slurm", .size = size, .cards_are_dealt = true};
  const int nodes = variables.number("SLURM_STEP_NUM_NODES", 1, size);
  launch.rank = variables.number("SLURM_PROCID", 0, size - 1);
  launch.local_size = (size + nodes - 1) / nodes;
  launch.local_rank = variables.number("SLURM_LOCALID", 0, size - 1);
  launch.host = variables.text("MASTER_ADDR", first_host(variables.text("SLURM_STEP_NODELIST")));
  // Steps that share a node need a port each, below those that Linux hands out.
  const int job = variables.number("SLURM_JOB_ID", 0, no_limit), step = variables.number("SLURM_STEP_ID", 0, no_limit);
  launch.port = variables.number("MASTER_PORT", 1, last_port, 20'000 + job % 1000 * 10 + step % 10);
  return launch;
}
}  // namespace detail

/// Empty for a process on its own. A batch script is one, whatever its number of tasks: only srun starts those.
inline std::optional<Launch> find_launch(const Environment& variables = {}) {
  // torchrun comes first, as srun may have started it.
  const bool torchrun = !variables.text("LOCAL_RANK", "").empty() && !variables.text("WORLD_SIZE", "").empty();
  const int size = variables.number(torchrun ? "WORLD_SIZE" : "SLURM_STEP_NUM_TASKS", 1, detail::no_limit, 1);
  if (size == 1) return std::nullopt;
  Launch launch = torchrun ? detail::torchrun_launch(variables, size) : detail::slurm_launch(variables, size);
  if (launch.one_node() && !launch.store_is_served) launch.host = loopback;
  return launch;
}

}  // namespace headroom::ranks
