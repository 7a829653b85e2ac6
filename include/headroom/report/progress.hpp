// What a run is doing: a line for each finished case and, on a terminal, one more that keeps changing.
#pragma once

#include <headroom/config/job.hpp>
#include <headroom/measure/bench.hpp>

#include <sys/ioctl.h>
#include <unistd.h>

namespace headroom {

/// "tft f32", and whatever else sets the subject apart.
inline std::string short_label(const Job& job) {
  const Subject& subject = job.subject;
  std::string label = subject.workload + job.model_axes;
  if (subject.data != Subject{}.data && !subject.sample) label += " from " + subject.data + ",";
  if (subject.sample) label += " " + *subject.sample;
  label += " " + subject.precision;
  if (subject.kernels != "stock") label += " " + subject.kernels;
  if (subject.mode != "train") label += " " + subject.mode;
  if (subject.ranks > 1) label += fmt::format(" ranks={}", subject.ranks);
  for (const auto& item : subject.settings.items()) label += fmt::format(" {}={}", item.key(), json_text(item.value()));
  std::ranges::replace_if(label, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  return label + " on " + subject.device;
}

class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  /// `cases_after` is how many are expected once this sweep is done; a search may take more or fewer than its share.
  void start_sweep(std::size_t expected_cases, std::size_t cases_after) {
    remaining_ = expected_cases + cases_after;
    floor_ = cases_after + 1;
  }

  void start(std::string activity) {
    activity_ = std::move(activity);
    current_ = {};
    refresh();
  }

  void refresh() {
    if (!terminal_ || activity_.empty()) return;
    std::string line = fmt::format("[{}/{}] {:.0f} s", done_ + 1, done_ + remaining_, current_.seconds());
    if (timed_ > 0) {
      const auto left =
          std::lround(std::max(1.0, spent_s_ / timed_ * static_cast<double>(remaining_) - current_.seconds()));
      line += fmt::format(", about {}:{:02} left", left / 60, left % 60);
    }
    show(fmt::format("{}: {}", line, activity_));
  }

  void finish(const Job& job, const Case& measured) {
    std::string line =
        fmt::format("[{}/{}] {}, {} {}: {}", done_ + 1, done_ + remaining_, short_label(job),
                    measured.purpose == Purpose::probe ? "probe" : "batch", measured.batch, name_of(measured.status));
    if (ran(measured.status) && measured.memory.process_bytes)
      line += ", " + readable_bytes(*measured.memory.process_bytes);
    if (measured.step_ms) line += fmt::format(", {:.2f} ms a step", measured.step_ms->median);
    if (measured.epoch_s) line += fmt::format(", {:.2f} s an epoch", measured.epoch_s->median);
    if (measured.card && measured.card->other_run == true) line += ", while another run was timing on the card";
    say(line);
    ++done_;
    remaining_ = std::max(remaining_ - 1, floor_);
    spent_s_ += measured.wall_s.value_or(0);
    timed_ += measured.wall_s ? 1 : 0;
  }

  void clear() { show(""); }

  void say(std::string_view line) {
    clear();
    std::fputs(fmt::format("{}\n", line).c_str(), stderr);
  }

 private:
  void show(std::string line) {
    if (line == shown_) return;
    winsize window{};
    const std::size_t width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
    std::fputs(fmt::format("\r\x1b[K{:.{}}", line, width - 1).c_str(), stderr);
    shown_ = std::move(line);
  }

  bool terminal_ = isatty(STDERR_FILENO) != 0;
  std::string activity_, shown_;
  Stopwatch current_;
  std::size_t done_ = 0, remaining_ = 1, floor_ = 1;
  double spent_s_ = 0;
  int timed_ = 0;
};

}  // namespace headroom
