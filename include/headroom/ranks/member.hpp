// One rank, as the runner that leads a case sees it.
#pragma once

#include <headroom/config/job.hpp>
#include <headroom/measure/bench.hpp>

namespace headroom::ranks {

struct Outcome {
  Case measured{};
  bool died = false;  // so the failures of other ranks may be no more than echoes
  HEADROOM_FIELDS(measured, died)

  static Outcome death(std::string how) {
    Outcome outcome{.died = true};
    outcome.measured.message = std::move(how);
    return outcome;
  }
};

/// For how long another rank's runner may be silent before it counts as dead.
inline double patience_s(const Job& job) { return std::clamp(job.settings.timing.timeout, 2.0, 60.0); }

/// No call waits for another rank. Each of `measure` and `stop` has one outcome, unless the other overtakes it.
class Member {
 public:
  virtual ~Member() = default;
  /// One process serves all requests of one meeting, which is for one job.
  virtual void measure(const Job& job, const Request& request, const std::string& meeting) = 0;
  /// Its outcome comes once the process is gone, and with it its memory.
  virtual void stop() = 0;
  virtual std::optional<Outcome> poll() = 0;
};

}  // namespace headroom::ranks
