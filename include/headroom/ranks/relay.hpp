// Under a launcher, each rank has a runner that outlives its cases. Rank 0's leads, and the others follow its orders.
#pragma once

#include <headroom/measure/worker.hpp>
#include <headroom/ranks/member.hpp>
#include <headroom/ranks/transport.hpp>

#include <thread>

namespace headroom::ranks {

enum class Action { measure, stop, leave };
constexpr auto names_of(Action /*tag*/) { return std::to_array<std::string_view>({"measure", "stop", "leave"}); }

/// It only names a job of the follower's own file: anyone may write to a store, so neither code nor secrets go there.
struct Order {
  std::int64_t number = 0;
  Action action = Action::stop;
  std::string job{}, device{}, meeting{};
  Request request{};
  HEADROOM_FIELDS(number, action, job, device, meeting, request)
};

/// The same before and after the leader has chosen a device and a folder.
inline std::string fingerprint(Job job) {
  job.subject.device = job.settings.device = job.where = job.device_where = "";
  job.log_folder = {};
  return std::to_string(std::hash<std::string>{}(json_text(encode(job))));
}

inline std::string fingerprint(const std::vector<Job>& jobs) {
  std::string all;
  for (const Job& job : jobs) all += fingerprint(job);
  return std::to_string(std::hash<std::string>{}(all));
}

inline std::string key_of(std::string_view what, int rank) { return fmt::format("{}/{}", what, rank); }
inline constexpr std::chrono::milliseconds relay_period{40};

/// A runner shows that it lives by counting.
class Pulse {
 public:
  Pulse(Board& board, int rank) : board_(board), key_(key_of("pulse", rank)) {}

  void beat() {
    if (count_ > 0 && since_change_.seconds() < 0.2) return;
    since_change_ = {};
    board_.write(key_, ++count_);
  }
  void end() { board_.write(key_, ended); }

  /// For another runner's: the seconds since it last changed, or infinity once it has ended.
  double silence_s() {
    const Json read = board_.read(key_);
    if (!read.is_null() && std::exchange(count_, read.get<std::int64_t>()) != count_) since_change_ = {};
    return count_ == ended ? std::numeric_limits<double>::infinity() : since_change_.seconds();
  }

 private:
  static constexpr std::int64_t ended = -1;

  Board& board_;
  std::string key_;
  std::int64_t count_ = 0;
  Stopwatch since_change_;
};

/// The leader's end.
class RemoteRank final : public Member {
 public:
  RemoteRank(Board& board, int rank) : board_(board), rank_(rank), pulse_(board, rank) {}

  /// The fingerprint of its jobs, or null until it has come.
  [[nodiscard]] Json plan() const { return board_.read(key_of("plan", rank_)); }

  void measure(const Job& job, const Request& request, const std::string& meeting) override {
    patience_s_ = patience_s(job);
    give({0, Action::measure, fingerprint(job), job.subject.device, meeting, request});
  }
  void stop() override { give({.action = Action::stop}); }
  void dismiss() { give({.action = Action::leave}); }

  std::optional<Outcome> poll() override {
    if (since_poll_.ms() < static_cast<double>(relay_period.count())) return std::nullopt;
    since_poll_ = {};
    const Json answer = board_.read(key_of("answer", rank_));
    if (!answer.is_null() && answer.at("number") == orders_) return decode<Outcome>(answer.at("outcome"));
    const double silence_s = pulse_.silence_s();
    if (silence_s < patience_s_) return std::nullopt;
    return Outcome::death(std::isinf(silence_s) ? "its runner was stopped"
                                                : fmt::format("its runner has been silent for {:g} s", patience_s_));
  }

 private:
  void give(Order order) {
    order.number = ++orders_;
    board_.write(key_of("order", rank_), encode(order));
  }

  Board& board_;
  int rank_;
  Pulse pulse_;
  std::int64_t orders_ = 0;
  double patience_s_ = 60;
  Stopwatch since_poll_;
};

/// The follower's end.
class Follower {
 public:
  Follower(Board& board, int rank, Member& member, const std::vector<Job>& jobs)
      : board_(board), rank_(rank), member_(member), own_(board, rank), leader_(board, 0) {
    for (const Job& job : jobs) jobs_.emplace(fingerprint(job), &job);
    board_.write(key_of("plan", rank_), fingerprint(jobs));
  }

  /// Returns when it is dismissed, or after a signal. Throws if the leader is lost.
  void follow() {
    try {
      while (Interrupted::signal == 0 && relay()) std::this_thread::sleep_for(relay_period);
    } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the caller sees the signal
    }
    member_.stop();
    own_.end();
  }

 private:
  bool relay() {
    own_.beat();
    if (const Json read = board_.read(key_of("order", rank_)); !read.is_null() && read.at("number") != number_) {
      const auto order = decode<Order>(read);
      if (order.action == Action::leave) return false;
      obey(order);
    }
    if (const auto outcome = busy_ ? member_.poll() : std::nullopt) answer(*outcome);
    if (leader_.silence_s() > static_cast<double>(launch_patience.count())) {
      throw std::runtime_error(fmt::format("rank {}: rank 0 has been silent for {} s", rank_, launch_patience.count()));
    }
    return true;
  }

  void obey(const Order& order) {
    number_ = order.number;
    busy_ = true;
    if (order.action == Action::stop) return member_.stop();
    Job job = *jobs_.at(order.job);
    job.subject.device = job.settings.device = order.device;
    member_.measure(job, order.request, order.meeting);
  }

  void answer(const Outcome& outcome) {
    busy_ = false;
    board_.write(key_of("answer", rank_), {{"number", number_}, {"outcome", encode(outcome)}});
  }

  Board& board_;
  int rank_;
  Member& member_;
  Pulse own_, leader_;
  std::map<std::string, const Job*> jobs_;
  std::int64_t number_ = 0;
  bool busy_ = false;
};

}  // namespace headroom::ranks
