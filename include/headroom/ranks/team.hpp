// The ranks of one subject. They take each request together, and the failure of one ends it for all.
#pragma once

#include <headroom/measure/failure_message.hpp>
#include <headroom/measure/worker.hpp>
#include <headroom/ranks/member.hpp>
#include <headroom/result/ranks.hpp>

#include <thread>

namespace headroom::ranks {

class Team {
 public:
  /// `waiting` is called many times a second.
  Team(std::vector<Member*> members, Job job, std::string meeting, std::function<void()> waiting)
      : members_(std::move(members)),
        job_(std::move(job)),
        meeting_(std::move(meeting)),
        waiting_(std::move(waiting)) {}

  [[nodiscard]] const Subject& subject() const { return job_.subject; }

  /// After a case that did not run, some ranks may be waiting for another for ever: the team must be stopped.
  Case measure(const Request& request) {
    for (Member* member : members_) member->measure(job_, request, meeting_);
    Outcomes outcomes(members_.size());
    std::optional<std::size_t> cause;
    for (Stopwatch since_failure; !collect(outcomes);) {
      if (!cause) since_failure = {};
      cause = cause_in(outcomes, cause);
      if (cause && since_failure.seconds() >= doubt_s(*outcomes[*cause])) break;
      pause();
    }
    cause = cause_in(outcomes, cause);
    if (cause) return blame(*cause, outcomes);
    std::vector<Case> cases;
    for (auto& outcome : outcomes) cases.push_back(std::move(outcome->measured));
    return merge_ranks(cases);
  }

  void stop() {
    for (Member* member : members_) member->stop();
    for (Outcomes outcomes(members_.size()); !collect(outcomes);) pause();
  }

 private:
  using Outcomes = std::vector<std::optional<Outcome>>;

  static bool may_be_echo(const Outcome& outcome) { return !outcome.died && outcome.measured.status == Status::error; }

  /// A death shows on other ranks as an error, which may reach us first, and by far where a runner died too.
  [[nodiscard]] double doubt_s(const Outcome& failure) const {
    if (!may_be_echo(failure)) return 0;
    const bool cut_off = mentions(failure.measured.message.value_or(""), {"by peer", "remote process exited"});
    return 0.5 + (cut_off ? patience_s(job_) : 0);
  }

  /// Returns whether all are in.
  bool collect(Outcomes& outcomes) const {
    for (std::size_t rank = 0; rank < members_.size(); ++rank) {
      if (!outcomes[rank]) outcomes[rank] = members_[rank]->poll();
    }
    return std::ranges::all_of(outcomes, [](const auto& outcome) { return outcome.has_value(); });
  }

  void pause() const {
    if (Interrupted::signal != 0) throw Interrupted();
    waiting_();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  /// The first rank to fail, unless its failure may be an echo of another's.
  static std::optional<std::size_t> cause_in(const Outcomes& outcomes, std::optional<std::size_t> cause) {
    for (std::size_t rank = 0; rank < outcomes.size(); ++rank) {
      if (!outcomes[rank] || ran(outcomes[rank]->measured.status)) continue;
      const bool original = outcomes[rank]->died || outcomes[rank]->measured.status == Status::oom;
      if (!cause || (may_be_echo(*outcomes[*cause]) && original)) cause = rank;
    }
    return cause;
  }

  static Case blame(std::size_t rank, const Outcomes& outcomes) {
    Case measured = outcomes[rank]->measured;
    forget_times(measured);  // one rank's are not the team's
    measured.each_rank.clear();
    // Ranks that wait for one that hangs are just as silent, so the first to time out need not be the cause.
    if (measured.status == Status::timeout) return measured;
    name_worst_rank(measured, rank, outcomes.size());
    return measured;
  }

  std::vector<Member*> members_;
  Job job_;
  std::string meeting_;
  std::function<void()> waiting_;
};

}  // namespace headroom::ranks
