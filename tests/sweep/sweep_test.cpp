#include <headroom/measure/repeats.hpp>
#include <headroom/measure/safety.hpp>
#include <headroom/measure/schedule.hpp>
#include <headroom/sweep/fixed_list.hpp>
#include <headroom/sweep/oom_bisection.hpp>

#include <doctest/doctest.h>

#include <random>

using namespace headroom;

namespace {

/// A card and a model, as formulas.
struct Simulated {
  std::int64_t budget = 4 * GiB, overhead = 800 * MiB, weights = 40 * MiB;
  std::function<std::int64_t(std::int64_t)> allocated = [](std::int64_t batch) { return 200 * MiB + 17 * MiB * batch; };
  std::function<std::int64_t(const Request&)> cached = [](const Request&) { return 0; };
  std::function<double(std::int64_t)> step_ms = [](std::int64_t batch) { return 10.0 + static_cast<double>(batch); };
  std::function<void(const Request&, Case&)> amend = [](const Request&, Case&) {};
  std::vector<Request> requests{};

  Case measure(const Request& request) {
    requests.push_back(request);
    Case measured;
    measured.purpose = request.purpose;
    const std::int64_t tensors = allocated(request.batch) + (request.micro_batches > 1 ? weights : 0);
    measured.memory = {.allocated_bytes = tensors,
                       .reserved_bytes = tensors + cached(request),
                       .process_bytes = tensors + cached(request) + overhead,
                       .budget_bytes = budget,
                       .safe_bytes = safe_bytes(budget, {}, true),
                       .weights_bytes = weights,
                       .optimizer_bytes = 2 * weights};
    measured.parameters = weights / 4;
    judge_memory(measured);
    if (request.purpose == Purpose::timed && ran(measured.status)) {
      measured.step_ms = series_of(std::vector(5, step_ms(request.batch)));
      measured.items_per_s = 1e3 * static_cast<double>(request.batch) / step_ms(request.batch);
    }
    amend(request, measured);
    return measured;
  }

  template <Sweep S>
  Result run(const typename S::Options& options) {
    Result result;
    result.machine.devices = {{.id = "cpu", .name = "Simulated"}};
    const Measure each = [&](const Request& request) {
      REQUIRE(requests.size() < 300);
      return measure(request);
    };
    drive(S(options), Subject{.options = {{"recompute", false}}}, each, result, [](const Case&) {});
    return result;
  }

  Recommendation search(const OomBisection::Options& options = {}) {
    return run<OomBisection>(options).recommendations[0];
  }
};

const Case& case_at(const Result& result, std::int64_t batch) {
  const auto found = std::ranges::find(result.cases, batch, &Case::batch);
  REQUIRE(found != result.cases.end());
  return *found;
}

bool mentions(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("a straight line is solved in a few probes") {
  const Recommendation found = Simulated{}.search();
  CHECK(found.largest == (4096 - 800 - 200) / 17);
  CHECK(found.safe == (4096 - 500 - 800 - 200) / 17);
  CHECK(found.probes <= 4);
  CHECK(found.bound == Bound::memory);
  CHECK(found.device_name == "Simulated");
}

TEST_CASE("on generated curves the search is exact, keeps to its options and confirms afresh") {
  std::mt19937_64 random(7);
  const auto between = [&](std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int round = 0; round < 1500; ++round) {
    CAPTURE(round);
    Simulated card{.budget = between(2, 80) * GiB};
    const std::int64_t fixed = between(130, 1500) * MiB, per_item = std::int64_t{1} << between(16, 31),
                       stair = between(1, 64);
    const auto shape = between(0, 4);
    const bool monotonic = shape != 4;
    card.allocated = [=](std::int64_t batch) {
      const auto size = static_cast<double>(batch);
      const double noise = static_cast<double>(batch * 2654435761 % 1000) / 1000;
      const std::array items{size, size * size / 50 + size,
                             std::ceil(size / static_cast<double>(stair)) * static_cast<double>(stair),
                             std::max(size, 100.0) + size / 100, size * (1 + 0.3 * noise)};
      return fixed + static_cast<std::int64_t>(std::min(1e17, static_cast<double>(per_item) * items.at(shape)));
    };
    OomBisection::Options options{.min = between(0, 1) == 0 ? 1 : between(1, 40),
                                  .multiple_of = between(0, 1) == 0 ? 1 : between(2, 16)};
    if (between(0, 3) == 0) options.max = options.min + options.multiple_of + between(0, 500);
    const Sizes sizes = options.sizes();
    const Result result = card.run<OomBisection>(options);
    const Recommendation& found = result.recommendations[0];

    CHECK(card.requests.size() <= 90);
    CHECK(std::ranges::all_of(card.requests, [&](const Request& r) {
      return r.batch >= sizes.least && r.batch <= sizes.most && r.batch % sizes.step == 0;
    }));
    if (!found.largest) {
      CHECK(case_at(result, sizes.least).status == Status::oom);
      CHECK(found.failed);
      continue;
    }
    CHECK(has_run(case_at(result, *found.largest)));
    CHECK((found.bound == Bound::max ? found.largest == sizes.most
                                     : case_at(result, *found.largest + sizes.step).status == Status::oom));
    CHECK(found.failed == !found.safe);
    if (!found.safe) {
      CHECK(case_at(result, sizes.least).status != Status::ok);
      continue;
    }
    CHECK(safe_and_timed(case_at(result, *found.safe)));
    CHECK(safe_and_timed(case_at(result, *found.fastest)));
    CHECK(found.fastest <= found.safe);
    CHECK(std::ranges::any_of(card.requests, [&](const Request& r) {
      return r.batch == found.safe && r.fresh && r.purpose == Purpose::timed;
    }));
    if (monotonic && found.safe != sizes.most) CHECK(!is_safe(card.measure({*found.safe + sizes.step})));
  }
}

TEST_CASE("what stopped a search is named") {
  Simulated card;
  CHECK(card.search({.max = 50}).bound == Bound::max);
  CHECK(mentions(card.search({.max = 50}).reason, "stopped at max"));

  card.allocated = [](std::int64_t) { return GiB; };
  CHECK(card.search().bound == Bound::flat_memory);
  CHECK(mentions(card.search().reason, "does not grow"));
}

TEST_CASE("neither a size limit nor an error is ever a bound") {
  Simulated card;
  Status above_100 = Status::too_large;
  card.amend = [&](const Request& request, Case& measured) {
    if (request.batch <= 100) return;
    measured.status = above_100;
    measured.message = "shapes cannot be multiplied";
  };
  const Recommendation limited = card.search();
  CHECK(limited.bound == Bound::size_limit);
  CHECK((!limited.largest && !limited.safe && mentions(limited.reason, "set [sweep] max")));

  for (const Status status : {Status::error, Status::timeout, Status::diverged}) {
    above_100 = status;
    const Recommendation broken = card.search();
    CHECK((broken.failed && !broken.largest && !broken.safe && !broken.fastest));
    CHECK(mentions(broken.reason, "shapes cannot be multiplied"));
  }
}

TEST_CASE("a size that needed a retry or a fallback is not safe") {
  for (const auto counter : {&Memory::allocator_retries, &Memory::allocator_ooms}) {
    Simulated card;
    card.amend = [&](const Request& request, Case& measured) {
      if (request.batch > 60) measured.memory.*counter = 1;
      judge_memory(measured);
    };
    CHECK(card.search().safe == 60);
  }
}

TEST_CASE("a fresh process overrules the probes") {
  Simulated card;
  card.cached = [](const Request& request) { return request.purpose == Purpose::timed ? 340 * MiB : 0; };
  CHECK(card.search().safe == (4096 - 500 - 800 - 200 - 340) / 17);

  Simulated large{.budget = 8 * GiB,
                  .cached = [](const Request& request) { return request.purpose == Purpose::timed ? 40 * MiB : 0; }};
  const std::int64_t boundary = (8192 * 9 / 10 - 800 - 200 - 40) / 17, safe = *large.search().safe;
  CHECK((safe <= boundary && safe >= boundary * 49 / 50));
  CHECK(std::ranges::count_if(large.requests,
                              [](const Request& r) { return r.fresh && r.purpose == Purpose::timed; }) == 2);
}

TEST_CASE("when nothing fits, the reason has figures and remedies") {
  Simulated card{.weights = GiB, .allocated = [](std::int64_t) { return 5 * GiB; }};
  card.amend = [](const Request&, Case& measured) {
    measured.card = {.others_bytes = 2 * GiB, .other_processes = {{77, 2 * GiB}}};
  };
  const Recommendation found = card.search();
  CHECK((found.failed && !found.safe && !found.largest));
  for (const char* part :
       {"4.00 GiB", "pid 77 has 2.00 GiB", "bf16", "recompute = true", "tuned", "weights take 1.00 GiB"}) {
    CHECK_MESSAGE(mentions(found.reason, part), part);
  }
}

TEST_CASE("fastest is the smallest size that is as fast as the best") {
  Simulated card;
  card.step_ms = [](std::int64_t batch) { return static_cast<double>(std::max<std::int64_t>(batch, 32)); };
  CHECK(card.search().fastest == 32);
  CHECK(card.run<FixedList>({{16, 64, 128}}).recommendations[0].fastest == 64);
}

TEST_CASE("an effective batch is reached exactly where it can be, and measured with accumulation") {
  Simulated card;
  const Result result = card.run<OomBisection>({.effective_batch = 1024});
  const Recommendation& found = result.recommendations[0];
  CHECK(found.safe == (4096 - 500 - 800 - 200 - 40) / 17);
  CHECK((found.micro_batch == 128 && found.accumulation_steps == 8 && found.effective_batch == 1024));
  CHECK(case_at(result, 128).micro_batches > 1);
  CHECK(safe_and_timed(case_at(result, 128)));

  const Recommendation prime = card.search({.effective_batch = 1009});
  CHECK((prime.micro_batch == 101 && prime.accumulation_steps == 10 && prime.effective_batch == 1010));
  CHECK(card.search({.effective_batch = 48}).micro_batch == 48);
  CHECK(card.search({.max = 64, .multiple_of = 24, .effective_batch = 60}).effective_batch == 72);
  CHECK(card.run<FixedList>({{64, 128}, 48}).recommendations[0].micro_batch == 64);
  CHECK(card.run<FixedList>({{1, 48}, 100}).recommendations[0].micro_batch == 48);
}

TEST_CASE("a list skips only the sizes above an OOM") {
  Simulated card;
  const Result result = card.run<FixedList>({{16, 500, 170, 1000, 64}});
  std::vector<Status> statuses;
  statuses.reserve(result.cases.size());
  for (const Case& each : result.cases) statuses.push_back(each.status);
  CHECK(statuses == std::vector{Status::ok, Status::oom, Status::tight, Status::skipped, Status::ok});
  CHECK(card.requests.size() == 4);
  CHECK((result.recommendations[0].largest == 170 && result.recommendations[0].safe == 64));
  CHECK(card.run<FixedList>({{500}}).succeeded());
}

TEST_CASE("above 95% a case is about to run out, and a leak makes it unsafe") {
  Simulated card;
  CHECK(mentions(*card.measure({180}).message, "about to run out"));
  CHECK(!mentions(*card.measure({160}).message, "about to run out"));

  CHECK(steady_growth({10, 20, 30, 40, 50}) == 10);
  CHECK(!steady_growth({10, 50, 50, 50, 50}));
  Case leaking = card.measure({8});
  leaking.memory.growth_bytes_per_step = MiB;
  judge_memory(leaking);
  CHECK(leaking.status == Status::tight);
}

TEST_CASE("repeats pool their samples, and keep the least safe memory") {
  Simulated card;
  card.step_ms = [&](std::int64_t) { return 10.0 * static_cast<double>(card.requests.size()); };
  card.cached = [&](const Request&) { return card.requests.size() == 2 ? MiB : 0; };
  card.amend = [&](const Request&, Case& measured) { measured.stable = card.requests.size() != 3; };
  const Case merged = measure_repeatedly({8}, 3, [&](const Request& request) { return card.measure(request); });
  CHECK(merged.step_ms->repeats == std::vector{10.0, 20.0, 30.0});
  CHECK(merged.step_ms->samples.size() == 15);
  CHECK(merged.stable == false);
  CHECK(*merged.items_per_s == doctest::Approx(400));
  CHECK(merged.memory.reserved_bytes == *merged.memory.allocated_bytes + MiB);
}

TEST_CASE("timing ends when the median is stable, or at the limit") {
  for (const double spread : {0.001, 0.9}) {
    std::mt19937 random(3);
    Schedule schedule({}, false);
    std::vector<double> steps;
    double seconds = 0;
    while (!schedule.done(steps, seconds)) {
      seconds +=
          1e-3 * steps.emplace_back(std::uniform_real_distribution(20 * (1 - spread), 20 * (1 + spread))(random));
    }
    CHECK(schedule.stable() == (spread < 0.01));
    CHECK(seconds == doctest::Approx(spread < 0.01 ? 1 : 5).epsilon(0.02));
  }
}
