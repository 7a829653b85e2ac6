// A rank in a child of this process.
#pragma once

#include <headroom/catalog.hpp>
#include <headroom/measure/machine.hpp>
#include <headroom/measure/worker.hpp>
#include <headroom/ranks/member.hpp>
#include <headroom/ranks/transport.hpp>

namespace headroom::ranks {

/// A node's ranks take the cards from the job's own onwards. Throws FieldError if the machine lacks this one's.
inline const DeviceInfo& device_of_rank(const Job& job, const Machine& machine, int local_rank,
                                        const std::optional<Launch>& launch) {
  if (job.subject.device == "cpu") return *machine.find("cpu");
  const auto cards = std::ssize(machine.devices) - 1;
  const bool dealt = cards == 1 && launch && launch->cards_are_dealt;
  const std::string id = fmt::format("cuda:{}", dealt ? 0 : c10::Device(job.subject.device).index() + local_rank);
  if (const DeviceInfo* card = machine.find(id)) return *card;
  throw FieldError("ranks", machine.gpu_problem.value_or(fmt::format(
                                "each needs a card of its own, and there is no {}: this node shows {}", id, cards)));
}

class ChildRank final : public Member {
 public:
  ChildRank(const Catalog& catalog, const Transport& transport, std::optional<Launch> launch, int rank)
      : catalog_(catalog), transport_(transport), launch_(std::move(launch)), rank_(rank) {}

  void measure(const Job& job, const Request& request, const std::string& meeting) override {
    stopped_ = false;
    if (std::exchange(meeting_, meeting) != meeting || !worker_) start(job, meeting);
    worker_->put(encode(request));
  }

  void stop() override {
    worker_.reset();
    stopped_ = true;
  }

  std::optional<Outcome> poll() override {
    if (stopped_) return Outcome{};
    try {
      const std::optional<Json> answer = worker_->answer(limits_, 0);
      if (!answer) return std::nullopt;
      return Outcome{decode<Case>(*answer)};
    } catch (const WorkerLost& lost) {
      return Outcome{lost.as_case(limits_), lost.status == Status::error};
    }
  }

 private:
  /// The ranks of the job on this node, which share its cores and memory.
  [[nodiscard]] std::int64_t neighbours(const Job& job) const {
    return launch_ ? std::min<std::int64_t>(job.subject.ranks, launch_->local_size) : job.subject.ranks;
  }

  void start(Job job, const std::string& meeting) {
    worker_.reset();
    limits_ = {job.settings.timing.timeout};
    if (job.subject.device == "cpu") {
      limits_.resident_bytes = host::budget_bytes(job.settings.memory, host::resident_bytes(), neighbours(job));
      job.settings.memory.budget = Bytes{*limits_.resident_bytes};
    }
    worker_.emplace([&](const Json& request, const Heartbeat& heartbeat) {  // the child never leaves this call
      if (!bench_) take_seat(job, meeting);
      Case measured = bench_->measure(decode<Request>(request), heartbeat);
      measured.backend = backend_name(job.subject.device != "cpu");
      measured.each_rank = {figures_};
      return encode(measured);
    });
  }

  /// Runs in the child.
  void take_seat(const Job& job, const std::string& meeting) {
    setenv("HEADROOM_RANK", std::to_string(rank_).c_str(), 1);
    if (std::getenv("OMP_NUM_THREADS") == nullptr) {
      at::set_num_threads(static_cast<int>(std::max<std::int64_t>(at::get_num_threads() / neighbours(job), 1)));
    }
    const Machine machine = describe_machine(job.subject.device != "cpu");
    const DeviceInfo& device = device_of_rank(job, machine, launch_ ? launch_->local_rank : rank_, launch_);
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    figures_ = {.rank = rank_, .host = host.data(), .device = device.id, .device_name = device.name};
    const Seat seat{{rank_, job.subject.ranks}, launch_, meeting};
    peers_ = transport_.peers(seat, c10::Device(device.id), job.settings);
    bench_ = catalog_.bench(job, device, peers_.get());
  }

  const Catalog& catalog_;
  const Transport& transport_;
  std::optional<Launch> launch_;
  int rank_;
  bool stopped_ = true;
  std::string meeting_;
  Worker::Limits limits_;
  std::optional<Worker> worker_;
  // Only ever set in a child.
  RankFigures figures_;
  std::unique_ptr<Peers> peers_;
  std::unique_ptr<Bench> bench_;
};

}  // namespace headroom::ranks
