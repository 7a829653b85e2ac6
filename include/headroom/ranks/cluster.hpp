// The ranks that a run has: children of its own, or the processes of a launcher.
#pragma once

#include <headroom/config/plan.hpp>
#include <headroom/ranks/child_rank.hpp>
#include <headroom/ranks/relay.hpp>
#include <headroom/ranks/team.hpp>

#include <sys/mman.h>

#include <deque>

namespace headroom::ranks {

class Cluster {
 public:
  /// `transport` is null in a build without c10d.
  Cluster(const Catalog& catalog, const Transport* transport, std::optional<Launch> launch)
      : catalog_(catalog), transport_(transport), launch_(std::move(launch)) {
    if (!launch_) return;
    if (transport_ == nullptr) {
      throw InputError(fmt::format("{} started {} ranks, but this build has none: {}", launch_->launcher, launch_->size,
                                   how_to_get_ranks));
    }
    if (leads() && !launch_->store_is_served) serve();
    board_ = transport_->board(*launch_);
    children_.emplace_back(catalog_, *transport_, launch_, launch_->rank);
    if (!leads()) return;
    pulse_.emplace(*board_, 0);
    for (int rank = 1; rank < launch_->size; ++rank) followers_.emplace_back(*board_, rank);
  }
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster() {
    children_.clear();
    close(meeting_file_);
    try {
      dismiss_followers();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): they have lost the store too, and so leave
    }
  }

  /// Only the leader runs the plan and writes the result.
  [[nodiscard]] bool leads() const { return !launch_ || launch_->rank == 0; }

  void follow(const std::vector<Job>& jobs) { Follower(*board_, launch_->rank, children_.front(), jobs).follow(); }

  /// The leader's first call. It waits for the followers, and throws InputError unless they have the same jobs.
  void gather(Plan& plan) {
    if (!launch_) return;
    const Stopwatch waited;
    const std::string own = fingerprint(plan.jobs);
    for (int rank = 1; rank < launch_->size; ++rank) {
      if (await(followers_[rank - 1], rank, waited) == own) continue;
      throw InputError(
          fmt::format("rank {} has another experiment than rank 0: the processes that {} starts make "
                      "one run, and need the same file, folder and options",
                      rank, launch_->launcher));
    }
    plan.notes.push_back(fmt::format("Started by {}, as {} ranks with {} on a node.", launch_->launcher, launch_->size,
                                     launch_->local_size));
  }

  /// Throws FieldError unless the job, whose device is resolved, can have its ranks.
  void check(const Job& job, const Machine& machine) const {
    if (!job.settings.is_parallel()) return;
    if (!catalog_.is_network(job)) throw FieldError("ranks", "cannot be applied to a workload that measures itself");
    const bool on_card = job.subject.device != "cpu";
    if (const auto how = missing_backend(transport_, on_card)) {
      throw FieldError("ranks", fmt::format("this build has no {}: {}", backend_name(on_card), *how));
    }
    const auto count = static_cast<int>(job.subject.ranks);
    if (launch_) {
      expect(count <= launch_->size, "ranks",
             fmt::format("at most the {} that {} started", launch_->size, launch_->launcher), count);
    } else {
      expect(count <= most_children, "ranks", fmt::format("at most {} without a launcher", most_children), count);
    }
    (void)device_of_rank(job, machine, (launch_ ? std::min(count, launch_->local_size) : count) - 1, launch_);
  }

  Case measure(const Job& job, const Request& request, const std::function<void()>& waiting) {
    if (team_ && (request.fresh || team_->subject() != job.subject)) disband();
    const Isolation isolation = team_ ? Isolation::shared_process : Isolation::fresh_process;
    if (!team_) team_.emplace(members(job.subject.ranks), job, new_meeting(), waiting);
    Case measured = team_->measure(request);
    measured.isolation = isolation;
    if (!ran(measured.status)) disband();
    return measured;
  }

  /// Frees the devices.
  void disband() {
    if (team_) team_->stop();
    team_.reset();
  }

  /// Call it several times a second, whatever is being measured, or the followers will give up.
  void show_life() {
    if (pulse_) pulse_->beat();
  }

 private:
  static constexpr int most_children = 256;

  /// In a child, since a process that forks had better have no threads.
  void serve() {
    server_.emplace([this](const Json& /*request*/, const Heartbeat& /*heartbeat*/) {
      transport_->serve(*launch_);
      return Json::object();
    });
    try {
      server_->ask({}, {}, [] {});
    } catch (const WorkerLost& lost) {
      throw InputError(fmt::format("cannot listen for the other ranks on port {}: {}; set MASTER_PORT to a free one",
                                   launch_->port, lost.what()));
    }
  }

  /// Returns the fingerprint of its jobs. `waited` is shared, as all start at once.
  Json await(const RemoteRank& follower, int rank, const Stopwatch& waited) {
    const std::string who = fmt::format("rank {} of the {} that {} started", rank, launch_->size, launch_->launcher);
    for (bool said = false;; std::this_thread::sleep_for(relay_period)) {
      if (Json plan = follower.plan(); !plan.is_null()) return plan;
      if (waited.seconds() > static_cast<double>(launch_patience.count()))
        throw std::runtime_error(fmt::format("{} did not come within {} s", who, launch_patience.count()));
      if (waited.seconds() > 10 && !std::exchange(said, true)) fmt::print(stderr, "Waiting for {}.\n", who);
      show_life();
    }
  }

  /// Waits a little for them to go, as the store may go with us.
  void dismiss_followers() {
    constexpr double patience_s = 3;
    for (RemoteRank& follower : followers_) follower.dismiss();
    const Stopwatch waited;
    for (RemoteRank& follower : followers_) {
      while (!follower.poll() && waited.seconds() < patience_s) std::this_thread::sleep_for(relay_period);
    }
  }

  std::vector<Member*> members(std::int64_t count) {
    while (!launch_ && std::ssize(children_) < count) {
      children_.emplace_back(catalog_, *transport_, launch_, static_cast<int>(children_.size()));
    }
    std::vector<Member*> all;
    all.reserve(children_.size() + followers_.size());
    for (ChildRank& child : children_) all.push_back(&child);
    for (RemoteRank& follower : followers_) all.push_back(&follower);
    all.resize(count);
    return all;
  }

  /// Our own children meet in a file that has no name, and so needs neither a port nor clearing away.
  std::string new_meeting() {
    if (launch_) return fmt::format("team{}", ++teams_);
    close(meeting_file_);
    meeting_file_ = memfd_create("headroom-ranks", MFD_CLOEXEC);
    if (meeting_file_ < 0) throw std::system_error(errno, std::generic_category(), "memfd_create");
    return fmt::format("/proc/{}/fd/{}", getpid(), meeting_file_);
  }

  const Catalog& catalog_;
  const Transport* transport_;
  std::optional<Launch> launch_;
  std::optional<Worker> server_;
  std::unique_ptr<Board> board_;
  std::optional<Pulse> pulse_;
  std::deque<ChildRank> children_;
  std::deque<RemoteRank> followers_;
  std::optional<Team> team_;
  std::int64_t teams_ = 0;
  int meeting_file_ = -1;
};

}  // namespace headroom::ranks
