#include <headroom/config/plan.hpp>
#include <headroom/measure/device_choice.hpp>
#include <headroom/sweep/fixed_list.hpp>
#include <headroom/sweep/oom_bisection.hpp>

#include <doctest/doctest.h>
#include <unistd.h>

using namespace headroom;

namespace {

struct Net {
  std::int64_t hidden = 8;
  Grid grid{4, 4, 4};
  HEADROOM_FIELDS(hidden, grid)
  void check() const { expect_sizes(*this); }
};
struct Other {
  std::int64_t units = 2;
  std::map<std::string, std::string> env{};
  HEADROOM_FIELDS(units, env)
};
struct Folder {
  Path path{};
  HEADROOM_FIELDS(path)
};

Plan plan(const std::string& text, const std::vector<std::string>& assignments = {}) {
  Vocabulary words{{"f32", "bf16-mixed"},
                   {schema_of<Net>("net"), schema_of<Other>("other"), {.type = "absent", .missing = "install it"}},
                   {schema_of<OomBisection::Options>("bisect"), schema_of<FixedList::Options>("list")},
                   {schema_of<NoOptions>("synthetic"), schema_of<Folder>("folder")}};
  for (Schema& data : words.data) data.samples = [](const Json&) { return std::vector<Sample>(1); };
  const auto file = std::filesystem::temp_directory_path() / fmt::format("plan-{}.toml", getpid());
  std::ofstream(file, std::ios::binary) << text;
  const std::shared_ptr<void> remove(nullptr, [&](void*) { std::filesystem::remove(file); });
  Plan read = read_plan(file, assignments, words);
  drop_repeated_jobs(read.jobs);
  return read;
}

std::string error_of(const std::string& text, const std::vector<std::string>& assignments = {}) {
  try {
    plan(text, assignments);
  } catch (const InputError& error) {
    const std::string message = error.what();
    return message.find(".toml") == std::string::npos ? message : message.substr(message.find(".toml") + 5);
  }
  return "accepted";
}

const std::string net = "[model]\ntype = \"net\"\n";

}  // namespace

TEST_CASE("a model alone is a whole experiment, with every default recorded") {
  const Plan read = plan(net);
  REQUIRE(read.jobs.size() == 1);
  CHECK(read.jobs[0].sweep_type == "bisect");
  CHECK(read.experiment["model"] == Json::parse(R"({"type": "net", "hidden": 8, "grid": [4, 4, 4]})"));
  CHECK(read.experiment["memory"]["reserve"] == "500 MiB");
  CHECK(read.experiment["precision"] == "f32");
}

TEST_CASE("lists are axes that multiply, and a list option needs a list of lists") {
  const Plan read = plan(
      "precision = ['f32', 'BF16-mixed']\n" + net +
      "hidden = [1, 2, 3]\ngrid = [[1,1,1], [2,2,2]]\n[memory]\nbudget = ['4GB', '8 GiB']\n[sweep]\nbatch = [1, 2]");
  REQUIRE(read.jobs.size() == 24);
  CHECK(read.jobs.back().subject.precision == "bf16-mixed");
  CHECK(read.jobs.back().subject.settings == Json{{"memory.budget", "8 GiB"}});
  CHECK(read.jobs.back().sweep["batch"].size() == 2);
  CHECK(read.experiment["model"]["hidden"] == Json{1, 2, 3});
  CHECK(plan(net + "grid = [1, 2, 3]").jobs.size() == 1);
  CHECK(plan("[model]\ntype = ['net', 'other']").jobs.size() == 2);
}

TEST_CASE("a key of [parallel] is an axis, with a line of its own") {
  const std::vector<Job> jobs = plan(net + "[parallel]\nbucket = ['1 MiB', '2 MiB']").jobs;
  REQUIRE(jobs.size() == 2);
  CHECK(jobs[1].settings.parallel.bucket.count == 2 * MiB);
  CHECK(jobs[1].subject.settings == Json{{"parallel.bucket", "2 MiB"}});
  CHECK(error_of(net + "[parallel]\nalways = true\nbuckets = 3").starts_with(":5:11: parallel.buckets: unknown key"));
}

TEST_CASE("a list in --set may have lost its quotes to the shell") {
  CHECK(plan(net, {"precision=[f32, bf16-mixed]", "memory.budget=[4 GiB,8GB ]"}).experiment ==
        plan(net, {R"(precision=["f32", "bf16-mixed"])", "memory.budget=['4 GiB','8GB']"}).experiment);
  CHECK(plan(net, {"name=[a] b"}).jobs[0].subject.workload == "[a] b");
}

TEST_CASE("workloads inherit key by key, but not across a change of type") {
  const std::string text = net +
                           "hidden = 5\n[sweep]\nmax = 9\n[timing]\nsteps = 3\n"
                           "[[workload]]\nname = 'a'\nmodel.grid = [2, 2, 2]\ntiming.warmup = 1\n"
                           "[[workload]]\nmodel.type = 'other'\nsweep = {type = 'list', batch = 4}";
  const std::vector<Job> jobs = plan(text).jobs;
  CHECK(jobs[0].model == Json::parse(R"({"hidden": 5, "grid": [2, 2, 2]})"));
  CHECK((jobs[0].settings.timing.steps == 3 && jobs[0].settings.timing.warmup == 1 && jobs[0].sweep["max"] == 9));
  CHECK((jobs[1].subject.workload == "other" && jobs[1].sweep["batch"] == Json::array({4})));
  for (const Job& job :
       plan(text, {"timing.warmup=7", "model.units=3", "model.type=other", "memory.budget=4 GiB"}).jobs) {
    CHECK((job.settings.timing.warmup == 7 && job.model["units"] == 3 && job.settings.memory.budget->count == 4 * GiB));
  }
}

TEST_CASE("data tables are one axis, and their paths are relative to the file") {
  const std::vector<Job> jobs =
      plan(net + "[[data]]\ntype='folder'\npath='a'\n[[data]]\ntype='folder'\npath='b'\n[[data]]").jobs;
  REQUIRE(jobs.size() == 3);
  CHECK(jobs[1].data["path"] == (std::filesystem::temp_directory_path() / "b").string());
  CHECK(jobs[1].subject.settings == Json{{"data.path", "b"}});
  CHECK(jobs[2].subject.data == "synthetic");
  CHECK(plan(net, {"data.type=folder", "data.path=c"}).jobs[0].data["path"] ==
        (std::filesystem::current_path() / "c").string());
}

TEST_CASE("a byte-order mark and CRLF change nothing") {
  CHECK(plan("\xEF\xBB\xBF[model]\r\ntype = \"net\"\r\n").experiment == plan(net).experiment);
}

TEST_CASE("an error has the line, the key, what was seen and what is valid") {
  CHECK(error_of("precision = 'bf61'\n" + net) == R"(:1:13: precision: expected one of f32, bf16-mixed, saw "bf61")");
  CHECK(error_of(net + "hiden = 2") ==
        R"(:3:9: model.hiden: unknown key for model "net"; valid: type, weights, hidden, grid)");
  CHECK(error_of(net + "hidden = [4, 0]") == ":3:10: model.hidden: expected an integer from 1 to 1048576, saw 0");
  CHECK(error_of(net + "hidden = []") == ":3:10: model.hidden: expected at least one value, saw []");
  CHECK(error_of(net + "[timing]\nsteps = '5'") == R"(:4:9: timing.steps: expected an integer, saw "5")");
  CHECK(error_of(net + "[memory]\nbudget = 4").starts_with(":4:10: memory.budget: expected an amount with its unit"));
  CHECK(error_of(net + "[sweep]\nmin = 9\nmax = 4").starts_with(":5:7: sweep.max: expected at least 9"));
  CHECK(error_of(net + "[timeing]\nsteps = 5").starts_with(":3:1: timeing: unknown key; valid: name, precision"));
  CHECK(error_of("model = 'net'") == R"(:1:9: model: expected a [model] table, saw "net")");
  CHECK(error_of("").starts_with(": model.type: missing; valid: net, other"));
  CHECK(error_of("[model]\ntype = 'absent'") == R"(:2:8: model.type: this build has no "absent": install it)");
  CHECK(error_of("[model\n").starts_with(":1:7: "));
  CHECK(error_of(net, {"mode=eval"}) == R"(--set mode: mode: expected one of train, infer, load, saw "eval")");
  CHECK(error_of(net + "[[workload]]\ntiming.steps = 1\n[[workload]]\n").starts_with(":2:8: two workloads"));
}

TEST_CASE("a huge product is refused before it is walked") {
  std::string values = "[1";
  for (int i = 2; i <= 200; ++i) values += fmt::format(",{}", i);
  values += "]";
  CHECK(error_of(fmt::format("seed = {0}\n{1}hidden = {0}", values, net)) ==
        ": the axes multiply to over 10000 subjects");
}

TEST_CASE("secrets reach the program and not the result") {
  const Plan read = plan("[model]\ntype = 'other'\nenv = {HF_TOKEN = 'hunter2', MAX_TOKENS = '5'}");
  CHECK(read.jobs[0].model["env"]["HF_TOKEN"] == "hunter2");
  CHECK(read.jobs[0].subject.options["env"] == Json{{"HF_TOKEN", "***"}, {"MAX_TOKENS", "5"}});
  CHECK(json_text(read.experiment).find("hunter2") == std::string::npos);
  CHECK(without_secrets(Json{"--api-key", "x", "--password=x", "s3://me:x@host/a", "--tokenizer", "y"}) ==
        Json{"--api-key", "***", "--password=***", "s3://***@host/a", "--tokenizer", "y"});
  CHECK(without_secrets("train --token x") == "train --token ***");
  CHECK(without_secrets(R"(model.args=["train", "--token", "x"])") == R"(model.args=["train", "--token",***)");
  CHECK(without_secrets("s3://bucket/a s3://me:x@host/a") == "s3://bucket/a s3://***@host/a");
  CHECK(without_secrets("a token and --max-tokens 5") == "a token and --max-tokens 5");
}

TEST_CASE("auto takes the card, and never hides one that cannot be used") {
  Machine machine{.devices = {{.id = "cpu"}}};
  CHECK(resolve_device("auto", machine) == "cpu");
  CHECK_THROWS_WITH(resolve_device("cuda", machine),
                    R"(device: expected a device of this machine (auto, cpu), saw "cuda")");
  machine.gpu_problem = "the driver is too old";
  CHECK_THROWS_AS(resolve_device("auto", machine), FieldError);
  CHECK(resolve_device("CPU", machine) == "cpu");
  machine = {.devices = {{.id = "cpu"}, {.id = "cuda:0"}}};
  CHECK(resolve_device("auto", machine) == "cuda:0");
  CHECK_THROWS_AS(resolve_device("cuda:1", machine), FieldError);
}
