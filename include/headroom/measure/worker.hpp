// A forked child that answers requests, so that a crash or a hang costs one case. Forking saves the seconds that
// loading LibTorch takes, but the parent must have run no tensor op and must not have started CUDA.
#pragma once

#include <headroom/measure/bench.hpp>
#include <headroom/measure/host_memory.hpp>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <system_error>

namespace headroom {

/// Thrown in the parent once it has been asked to stop.
struct Interrupted : std::exception {
  static inline volatile std::sig_atomic_t signal = 0;

  static void catch_signals() {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      // Under nohup, a hang-up stays ignored.
      if (std::signal(number, [](int caught) { signal = caught; }) == SIG_IGN && number == SIGHUP) {
        std::signal(number, SIG_IGN);
      }
    }
  }
};

struct WorkerLimits {
  double silence_s = 900;
  std::optional<std::int64_t> resident_bytes{};
};

/// The child gave no answer.
struct WorkerLost : std::runtime_error {
  WorkerLost(Status meaning, const std::string& message) : std::runtime_error(message), status(meaning) {}

  [[nodiscard]] Case as_case(const WorkerLimits& limits) const {
    Case measured;
    measured.status = status;
    measured.message = what();
    if (status == Status::oom) measured.memory.budget_bytes = limits.resident_bytes;
    return measured;
  }

  Status status;
};

class Worker {
 public:
  using Service = std::function<Json(const Json& request, const Heartbeat&)>;
  using Limits = WorkerLimits;

  explicit Worker(const Service& serve) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail("socketpair");
    std::fflush(nullptr);
    const pid_t parent = getpid();
    pid_ = fork();
    if (pid_ < 0) fail("fork");
    socket_ = ends[pid_ == 0 ? 1 : 0];
    close(ends[pid_ == 0 ? 0 : 1]);
    setpgid(pid_, pid_);  // on both sides, so that it holds whichever runs first
    if (pid_ == 0) run_child(serve, parent);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Returns once the child is gone, and with it its memory on the card.
  ~Worker() {
    if (pid_ > 0) end();
    close(socket_);
  }

  [[nodiscard]] std::int64_t resident_bytes() const { return host::resident_bytes(pid_); }

  /// `waiting` is called several times a second.
  Json ask(const Json& request, const Limits& limits, const std::function<void()>& waiting) {
    for (put(request);; waiting()) {
      if (std::optional<Json> found = answer(limits, limits.resident_bytes ? 10 : 200)) return std::move(*found);
    }
  }

  /// `ask` in two parts, for watching several children at once.
  void put(const Json& request) {
    send_line(json_text(request));
    silence_ = {};
  }

  /// Takes every heartbeat that is waiting, or a slow caller would fall behind until the child blocked in a timed step.
  std::optional<Json> answer(const Limits& limits, int wait_ms) {
    if (Interrupted::signal != 0) throw Interrupted();
    for (pollfd ready{socket_, POLLIN, 0}; poll(&ready, 1, std::exchange(wait_ms, 0)) > 0;) {
      const auto line = receive_line();
      if (!line) throw crashed();
      if (line->starts_with(failure_mark)) throw WorkerLost(Status::error, Json::parse(line->substr(1)));
      if (!line->empty()) return std::optional<Json>(std::in_place, Json::parse(*line));
      silence_ = {};
    }
    if (exited()) throw crashed();  // a process of its own may be keeping the socket open
    if (silence_.seconds() > limits.silence_s) {
      throw WorkerLost(Status::timeout, fmt::format("no progress for {:g} s (timing.timeout)", limits.silence_s));
    }
    if (limits.resident_bytes && resident_bytes() > *limits.resident_bytes) {
      throw WorkerLost(Status::oom, "resident memory passed the budget of " + readable_bytes(*limits.resident_bytes));
    }
    return std::nullopt;
  }

 private:
  // The child sends lines: an empty one is a heartbeat, one with this mark an exception, and any other the answer.
  static constexpr char failure_mark = '!';

  [[noreturn]] static void fail(const char* call) { throw std::system_error(errno, std::generic_category(), call); }

  [[noreturn]] void run_child(const Service& serve, pid_t parent) noexcept {
    // When the parent dies, take the whole group along. Libraries leave the real-time signals alone.
    std::signal(SIGRTMIN + 1, [](int /*number*/) { kill(0, SIGKILL); });
    prctl(PR_SET_PDEATHSIG, SIGRTMIN + 1);
    if (getppid() != parent) _exit(1);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_DFL);
    std::signal(SIGTTOU, SIG_IGN);
    std::ofstream("/proc/self/oom_score_adj") << 1000;  // if the kernel must kill, let it be this
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);  // standard output is for tables
    // The lock on the output folder must go when the parent does.
    close_range(3, socket_ - 1, 0);
    close_range(socket_ + 1, ~0U, 0);

    Stopwatch since_beat;
    const Heartbeat heartbeat = [&] {
      if (since_beat.seconds() < 0.05) return;
      since_beat = {};
      send_line("");
    };
    while (const auto line = receive_line()) {
      std::string answer;
      try {
        answer = json_text(serve(Json::parse(*line), heartbeat));
      } catch (const std::exception& error) {
        answer = failure_mark + json_text(error.what());
      }
      std::fflush(nullptr);
      send_line(answer);
    }
    _exit(0);
  }

  /// A failure shows as the end of the stream, on the other side's next read or on ours.
  void send_line(std::string text) const {
    text += '\n';
    for (std::string_view rest = text; !rest.empty();) {
      const ssize_t sent = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) return;
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
  }

  /// Reads nothing past the line, so that `poll` still tells whether another is waiting.
  [[nodiscard]] std::optional<std::string> receive_line() const {
    std::string line;
    for (std::array<char, 16384> buffer{}; !line.ends_with('\n');) {
      const ssize_t seen = recv(socket_, buffer.data(), buffer.size(), MSG_PEEK);
      if (seen < 0 && errno == EINTR) continue;
      if (seen <= 0) return std::nullopt;
      const std::string_view text(buffer.data(), seen);
      const std::size_t wanted = std::min(text.find('\n'), text.size() - 1) + 1;
      line.append(buffer.data(), std::max<ssize_t>(recv(socket_, buffer.data(), wanted, 0), 0));
    }
    line.pop_back();
    return line;
  }

  [[nodiscard]] bool exited() const {
    siginfo_t info{};
    return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
  }

  int end() {
    kill(-pid_, SIGKILL);
    int status = 0;
    while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    pid_ = -1;
    return status;
  }

  WorkerLost crashed() {
    const int status = end();
    if (WIFEXITED(status))
      return {Status::error, fmt::format("the process exited with status {}", WEXITSTATUS(status))};
    return {Status::error,
            fmt::format("the process crashed: {} (signal {})", strsignal(WTERMSIG(status)), WTERMSIG(status))};
  }

  pid_t pid_ = -1;
  int socket_ = -1;
  Stopwatch silence_;
};

}  // namespace headroom
