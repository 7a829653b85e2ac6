#include <headroom/report/format.hpp>
#include <headroom/result/file.hpp>
#include <headroom/result/ratio.hpp>

#include <doctest/doctest.h>
#include <sys/resource.h>

#include <csignal>
#include <random>

using namespace headroom;
namespace fs = std::filesystem;

namespace {

struct Folder {
  Folder() { fs::create_directories(path); }
  ~Folder() { fs::remove_all(path); }

  fs::path path = fs::temp_directory_path() / fmt::format("headroom-result-test-{}", getpid());
};

/// Gives every member, however deep, a random value.
template <class T>
void randomise(T& value, std::mt19937_64& random) {
  if constexpr (std::same_as<T, Json>) {
    value = {{"size", {random() % 9, 2}}, {"inner", {{"on", true}, {"none", nullptr}, {"rate", 0.5}}}};
  } else if constexpr (detail::Optional<T>) {
    if (random() % 3 != 0) randomise(value.emplace(typename T::value_type{}), random);
  } else if constexpr (detail::Vector<T>) {
    value.resize(random() % 4);
    for (auto& item : value) randomise(item, random);
  } else if constexpr (Record<T>) {
    T::fields(value, [&](const char* /*name*/, auto& member) { randomise(member, random); });
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(random() % names_of(T{}).size());
  } else if constexpr (std::same_as<T, std::string>) {
    value = fmt::format("\"格子\"\n\\{}", random());
  } else if constexpr (std::same_as<T, double>) {
    value = std::lognormal_distribution(0.0, 10.0)(random);
  } else {
    value = std::same_as<T, bool> ? random() % 2 == 0 : static_cast<T>(1 + random() % 1'000'000);
  }
}

/// Steps are much like the one before, about a level that is the process's own.
Series simulate(std::mt19937_64& random, int processes, double spread) {
  std::normal_distribution normal;
  Series series;
  for (int process = 0; process < processes; ++process) {
    const double level = std::exp(spread * normal(random));
    std::vector<double> steps(20);
    double wander = normal(random);
    for (double& step : steps) step = level * (1 + 0.01 * (wander = 0.8 * wander + 0.6 * normal(random)));
    series.samples.insert(series.samples.end(), steps.begin(), steps.end());
    if (processes > 1) series.repeats.push_back(median(steps));
  }
  series.median = median(processes > 1 ? series.repeats : series.samples);
  return series;
}

}  // namespace

TEST_CASE("any result is loaded as it was saved, with a line for each case") {
  const Folder folder;
  std::mt19937_64 random(1);
  for (int i = 0; i < 30; ++i) {
    Result result;
    randomise(result, random);
    result.format = result_format;
    save_result(folder.path / "result.json", result);
    CHECK(encode(load_result(folder.path)) == encode(result));
    const std::string text = result_text(result);
    CHECK(Json::parse(text) == encode(result));
    for (const Case& each : result.cases) CHECK(text.find("\n  " + json_text(encode(each))) != std::string::npos);
  }
}

TEST_CASE("every cut of a result is called truncated") {
  std::mt19937_64 random(2);
  Result result;
  randomise(result.cases.emplace_back(), random);
  const std::string text = result_text(result);
  for (std::size_t size = 0; size < text.rfind('}'); size += 1 + random() % 7) {
    CHECK_THROWS_WITH(detail::parse_result(text.substr(0, size)),
                      "the JSON stops before its end, so the file is truncated or empty");
  }
}

TEST_CASE("brackets and quotes in a string are not its shape, wherever a block ends") {
  std::mt19937_64 random(4);
  const auto nested = [&](int depth) {
    Json value = Json::array();
    while (--depth > 0) {
      std::string noise(random() % 40, ' ');
      for (char& c : noise) c = R"("\[{}]:)"[random() % 7];
      value = Json{{noise, value}};
    }
    const std::string text = json_text(value);
    const std::size_t step = 1 + random() % 9;
    detail::ShapeCheck check;
    for (std::size_t at = 0; at < text.size(); at += step) check(std::string_view(text).substr(at, step));
  };
  for (int i = 0; i < 20; ++i) {
    CHECK_NOTHROW(nested(64));
    CHECK_THROWS_WITH(nested(65), "the JSON is nested more than 64 deep");
  }
}

TEST_CASE("a write that runs out of room leaves the old file, and nothing else") {
  const Folder folder;
  const fs::path file = folder.path / "report.md";
  write_atomically(file, "old");
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{100, limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  CHECK_THROWS_AS(write_atomically(file, std::string(1000, 'x')), std::system_error);
  setrlimit(RLIMIT_FSIZE, &limit);
  CHECK(read_text_file(file, KiB, "a report") == "old");
  CHECK(std::distance(fs::directory_iterator(folder.path), {}) == 1);
}

TEST_CASE("bytes that are not UTF-8 do not reach a report") { CHECK(report::valid_utf8("a\xff×\n") == "a\uFFFD×\n"); }

TEST_CASE("Student's t agrees with its tables") {
  for (const auto& [degrees, tabled] : {std::pair{1, 12.706}, {4, 2.776}, {5, 2.571}, {10, 2.228}, {60, 2.000}}) {
    CHECK(student_95(degrees) == doctest::Approx(tabled).epsilon(0.002));
  }
}

TEST_CASE("a 95% interval holds the true ratio that often, and is not much wider than it must be") {
  std::mt19937_64 random(3);
  struct Runs {
    int base, other;
    double spread;
  };
  for (const Runs& runs : {Runs{1, 1, 0.01}, Runs{2, 2, 0.03}, Runs{3, 3, 0.01}, Runs{5, 5, 0.03}, Runs{1, 5, 0.03}}) {
    constexpr int trials = 1000;
    int held = 0;
    for (int i = 0; i < trials; ++i) {
      const Series base = simulate(random, runs.base, runs.spread), other = simulate(random, runs.other, runs.spread);
      const SpeedUp found = speed_up(base, other);
      held += found.low <= 1 && found.high >= 1 ? 1 : 0;
    }
    CAPTURE(runs.other);
    CHECK(held >= 930);  // 950, less three standard errors
    CHECK(held <= 985);
  }
}
