// Runs a program so that nothing it starts outlives the run. We may be killed without warning, so its parent is a
// guardian: a subreaper in a session of its own, which ends all its descendants once its socket to us closes.
#pragma once

#include <headroom/command/invocation.hpp>
#include <headroom/command/processes.hpp>
#include <headroom/config/c_strings.hpp>
#include <headroom/config/secrets.hpp>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

namespace headroom::command {

struct Ending {
  bool stopped = false;  // by us, before it ended
  int status = 0;        // as `wait` gives it
  bool left_processes = false;
  std::int64_t largest_process_bytes = 0;  // the kernel's own record of peak resident memory; 0 if it is unusable

  [[nodiscard]] bool failed() const { return !stopped && status != 0; }
  [[nodiscard]] std::string text() const {
    if (stopped) return "the program was stopped";
    if (WIFEXITED(status)) return fmt::format("the program exited with status {}", WEXITSTATUS(status));
    return fmt::format("the program was ended by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
};

namespace detail {
inline bool readable_within(int socket, int milliseconds) {
  pollfd ready{socket, POLLIN, 0};
  return poll(&ready, 1, milliseconds) > 0;
}

/// Sends the `errno` of starting the program, then its Ending once the last descendant has gone.
class Guardian {
 public:
  [[noreturn]] Guardian(const Invocation& invocation, const std::filesystem::path& log, int socket) noexcept {
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "headroom-guard");  // so that killing the runner by name leaves it to clean up
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    std::signal(SIGCHLD, SIG_DFL);
    close_range(3, socket - 1, 0);
    close_range(socket + 1, ~0U, 0);

    const int error = spawn(invocation, log);
    send(socket, &error, sizeof error, MSG_NOSIGNAL);
    std::ofstream("/proc/self/oom_score_adj") << 0;  // the program keeps the worker's, and is the kernel's first choice
    // A process's record starts at the size of the one that it was forked from.
    const std::int64_t inherited = host::peak_resident_bytes() + MiB;
    while (error == 0 && ending_.stopped && !readable_within(socket, 2)) {
      while (reap(WNOHANG) > 0) {
      }
    }
    end_descendants();
    if (ending_.largest_process_bytes <= inherited) ending_.largest_process_bytes = 0;
    send(socket, &ending_, sizeof ending_, MSG_NOSIGNAL);
    _exit(0);
  }

 private:
  int spawn(const Invocation& invocation, const std::filesystem::path& log) {
    std::vector<std::string> args = invocation.args;
    clearenv();  // the program is looked up on its own PATH
    for (const auto& [name, value] : invocation.env) setenv(name.c_str(), value.c_str(), 1);
    if (chdir(invocation.cwd.c_str()) != 0) return errno;

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_APPEND, 0);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    // A session of its own, since a script may signal its whole group.
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    return posix_spawnp(&program_, args[0].c_str(), &files, &attributes, c_strings(args).data(), environ);
  }

  pid_t reap(int flags) {
    int status = 0;
    rusage usage{};
    const pid_t pid = wait4(-1, &status, flags | __WALL, &usage);
    ending_.largest_process_bytes = std::max(ending_.largest_process_bytes, KiB * usage.ru_maxrss);
    if (pid == program_) {
      ending_.stopped = false;
      ending_.status = status;
    }
    return pid;
  }

  /// Kills only children, whose ids cannot pass to a stranger until we reap them. Their orphans then become ours.
  void end_descendants() {
    program_ = no_program;
    for (pid_t reaped = 0; (reaped = reap(WNOHANG)) >= 0;) {
      if (reaped > 0) continue;
      ending_.left_processes = !ending_.stopped;
      for (const pid_t pid : all_processes()) {
        if (parent_of(pid) == getpid()) kill(pid, SIGKILL);
      }
      usleep(2000);
    }
  }

  static constexpr pid_t no_program = -2;  // which `wait` never returns

  pid_t program_ = no_program;
  Ending ending_{.stopped = true};
};
}  // namespace detail

class Program {
 public:
  /// Throws if the program cannot be started. Its output is appended to `log`, an absolute path.
  Program(const Invocation& invocation, const std::filesystem::path& log) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw std::system_error(errno, std::generic_category(), "socketpair");
    }
    guardian_.pid = fork();
    if (guardian_.pid == 0) const detail::Guardian guardian(invocation, log, ends[1]);
    const int fork_error = errno;
    guardian_.socket = ends[0];
    close(ends[1]);
    const int error = guardian_.pid < 0 ? fork_error : receive<int>();
    if (error == 0) return;
    const std::string& name = invocation.args[0];
    const char* hint = "";
    if (error == ENOEXEC) hint = "; a script needs a #! line, or its interpreter first in args";
    if (error == ENOENT && name.find(' ') != std::string::npos)
      hint = "; no shell splits it, so give each word as an item of args";
    throw std::runtime_error(fmt::format("cannot start {} in {}: {}{}", json_text(without_secrets(name)),
                                         invocation.cwd.string(), std::strerror(error), hint));
  }

  /// Every process of the program descends from this one.
  [[nodiscard]] pid_t guardian() const { return guardian_.pid; }

  [[nodiscard]] bool ends_within(int milliseconds) const {
    return detail::readable_within(guardian_.socket, milliseconds);
  }

  /// Stops the program if it is still running, and returns once all of its processes have gone.
  Ending finish() {
    shutdown(guardian_.socket, SHUT_WR);
    return receive<Ending>();
  }

 private:
  struct Link {
    Link() = default;
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link() {
      close(socket);
      while (pid > 0 && waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
      }
    }
    pid_t pid = -1;
    int socket = -1;
  };

  template <class Message>
  Message receive() const {
    Message message{};
    if (TEMP_FAILURE_RETRY(recv(guardian_.socket, &message, sizeof message, MSG_WAITALL)) != sizeof message) {
      throw std::runtime_error("the process that guards the program was killed, so the program may still be running");
    }
    return message;
  }

  Link guardian_;
};

}  // namespace headroom::command
