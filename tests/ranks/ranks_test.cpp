#include <headroom/data/images/order.hpp>
#include <headroom/measure/card_monitor.hpp>
#include <headroom/ranks/launch.hpp>
#include <headroom/ranks/team.hpp>
#include <headroom/result/ranks.hpp>

#include <doctest/doctest.h>

#include <random>

using namespace headroom;

namespace {

using Variables = std::map<std::string, std::string>;

std::optional<ranks::Launch> launch_in(const Variables& variables) {
  return ranks::find_launch(
      {[&](const char* name) { return variables.contains(name) ? variables.at(name).c_str() : nullptr; }});
}

Variables srun() {
  return {{"SLURM_STEP_NUM_TASKS", "16"},
          {"SLURM_STEP_NUM_NODES", "2"},
          {"SLURM_PROCID", "11"},
          {"SLURM_LOCALID", "3"},
          {"SLURM_JOB_ID", "123456"},
          {"SLURM_STEP_ID", "2"},
          {"SLURM_STEP_NODELIST", "gpu[03-04]"}};
}

Case rank_with(std::int64_t bytes, std::int64_t budget, double window_s, std::vector<double> waits) {
  Case measured;
  measured.status = Status::ok;
  measured.memory.process_bytes = bytes;
  measured.memory.budget_bytes = budget;
  measured.window_s = window_s;
  measured.items_per_s = 120 / window_s;
  measured.tflops = 12 / window_s;
  measured.peak_tflops = static_cast<double>(budget);
  measured.forward_ms = series_of({window_s});
  measured.exposed_communication_ms = series_of(std::move(waits));
  measured.each_rank.emplace_back();
  return measured;
}

/// A rank whose case ends as given, once it has been polled `polls` times.
struct ScriptedRank final : ranks::Member {
  ScriptedRank(Status status, const char* message, int polls) : polls_left(polls) {
    outcome.measured.status = status;
    outcome.measured.message = message;
  }
  void measure(const Job& /*job*/, const Request& /*request*/, const std::string& /*meeting*/) override {}
  void stop() override {}
  std::optional<ranks::Outcome> poll() override { return polls_left-- > 0 ? std::nullopt : std::optional(outcome); }

  ranks::Outcome outcome;
  int polls_left;
};

}  // namespace

TEST_CASE("a batch script and a lone process are not ranks") {
  CHECK_FALSE(launch_in({}));
  CHECK_FALSE(launch_in({{"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "0"}}));
  CHECK_FALSE(launch_in({{"SLURM_STEP_NUM_TASKS", "1"}}));
  CHECK_FALSE(launch_in({{"WORLD_SIZE", "8"}}));
}

TEST_CASE("srun's tasks meet on its first node") {
  Variables variables = srun();
  const ranks::Launch launch = launch_in(variables).value();
  CHECK(std::tuple(launch.rank, launch.size, launch.local_rank, launch.local_size) == std::tuple(11, 16, 3, 8));
  CHECK(launch.host == "gpu03");
  CHECK_FALSE(launch.one_node());
  variables["SLURM_STEP_ID"] = "3";
  CHECK(launch_in(variables)->port != launch.port);
  variables["SLURM_STEP_NUM_NODES"] = "1";
  CHECK(launch_in(variables)->host == "127.0.0.1");
  variables["SLURM_PROCID"] = "16";
  CHECK_THROWS_WITH(launch_in(variables), doctest::Contains("SLURM_PROCID: expected an integer from 0 to 15"));

  CHECK(ranks::first_host("a,b[1-2]") == "a");
  CHECK(ranks::first_host("gpu-a[07,09-11],login") == "gpu-a07");
  CHECK(ranks::first_host("rack[1-2]-n[004-008].x") == "rack1-n004.x");
}

TEST_CASE("torchrun under srun decides") {
  Variables variables = srun();
  variables.merge(Variables{{"WORLD_SIZE", "4"}, {"RANK", "3"}, {"LOCAL_RANK", "1"}, {"LOCAL_WORLD_SIZE", "2"}});
  CHECK_THROWS_WITH(launch_in(variables), doctest::Contains("MASTER_ADDR is not set"));
  variables.merge(Variables{{"MASTER_ADDR", "head"}, {"MASTER_PORT", "29400"}});
  const ranks::Launch launch = launch_in(variables).value();
  CHECK(std::tuple(launch.rank, launch.size, launch.host, launch.port) == std::tuple(3, 4, "head", 29400));
}

TEST_CASE("the ranks' shares of an epoch hold every image, and overlap only to come out even") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): to be repeatable
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random()) % most; };
  for (int trial = 0; trial < 200; ++trial) {
    const std::int64_t rows = up_to(200), ranks = up_to(9), epoch = up_to(3) - 1;
    const auto block = trial % 2 == 0 ? std::optional(up_to(20)) : std::nullopt;
    std::set<std::int64_t> seen;
    for (std::int64_t rank = 0; rank < ranks; ++rank) {
      const images::Order order(rows, block, trial, {rank, ranks});
      REQUIRE(order.count() * ranks < rows + ranks);
      std::set<std::int64_t> places;
      for (std::int64_t at = epoch * order.count(); at < (epoch + 1) * order.count(); ++at) {
        seen.insert(order.row(at));
        places.insert(order.place(at));
      }
      REQUIRE(std::ssize(places) == order.count());
      REQUIRE(*places.rbegin() - *places.begin() == order.count() - 1);
    }
    REQUIRE(std::ssize(seen) == rows);
    REQUIRE(*seen.rbegin() == rows - 1);
  }
}

TEST_CASE("ranks merge into the slowest one's times and the least safe one's memory") {
  const Case merged = merge_ranks(
      {rank_with(60, 100, 4, {9, 1, 9}), rank_with(30, 40, 3, {8, 8, 8}), rank_with(10, 100, 2, {2, 5, 3})});
  CHECK(merged.worst_rank == 1);
  CHECK(merged.memory.process_bytes == 30);
  CHECK(merged.items_per_s == 3 * 120 / 4);
  CHECK(*merged.mfu == doctest::Approx(9.0 / 240));
  CHECK(merged.forward_ms->median == 2);
  CHECK(merged.exposed_communication_ms->samples == std::vector<double>{2, 1, 3});
  CHECK(merged.each_rank.at(0).waiting_ms == 9);
}

TEST_CASE("a rank that runs out of memory bounds the size, though its peer's error comes first") {
  ScriptedRank peer(Status::error, "NCCL error: remote process exited", 0), full(Status::oom, "out of memory", 3);
  const Case measured = ranks::Team({&peer, &full}, {}, "", [] {}).measure({});
  CHECK(measured.status == Status::oom);
  CHECK(measured.message == "rank 1: out of memory");
}

TEST_CASE("a runner that polls seldom does not fall behind its child's heartbeats") {
  Worker worker([](const Json& request, const Heartbeat& heartbeat) {
    for (int step = 0; step < 4; ++step) {
      std::this_thread::sleep_for(std::chrono::milliseconds(55));
      heartbeat();
    }
    std::raise(SIGSTOP);
    return request;
  });
  worker.put(7);
  int status = 0;
  const pid_t child = waitpid(-1, &status, WUNTRACED);
  REQUIRE(child > 0);
  kill(child, SIGCONT);
  int polls = 1;
  while (!worker.answer({}, 10'000)) ++polls;
  CHECK(polls <= 2);  // one for all heartbeats, and one for the answer
}

TEST_CASE("two runs that time on one card both say so, even where one ends first") {
  const std::string card = fmt::format("test:{}", getpid());
  CardMonitor first(card);
  CHECK(CardMonitor(card + ".1").finish(1).other_run == false);
  {
    CardMonitor second(card);
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    CHECK(second.finish(1).other_run == true);
  }
  CHECK(first.finish(1).other_run == true);
  CHECK(CardMonitor(card + ".1").finish(1).other_run == false);
}
