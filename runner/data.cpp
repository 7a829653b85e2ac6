#include "commands.hpp"
#include "runner.hpp"

#include <headroom/config/plan.hpp>
#include <headroom/data/images/module.hpp>
#include <headroom/measure/bench.hpp>

#include <iostream>

namespace headroom::runner {
namespace {

struct Arguments {
  std::string file;
  std::vector<std::string> assignments;
  std::int64_t count = images::Recipe{}.count;
  std::optional<int> size;
};

/// Empty for data of another kind.
std::optional<images::Options> store_of(const Job& job) {
  constexpr auto names = names_of(images::Format{});
  if (std::ranges::find(names, job.data_type) == names.end()) return std::nullopt;
  images::Options options = decode<images::OptionsOf<images::Format::lance>>(job.data);  // which has every key
  options.format = decode<images::Format>(job.data_type);
  return options;
}

/// A store that fails does not keep the others from being staged.
int stage(const Arguments& arguments) {
  const Plan plan = read_plan(arguments.file, arguments.assignments, vocabulary());
  std::set<std::string> seen;
  int status = 0;
  for (const Job& job : plan.jobs) {
    const auto store = store_of(job);
    if (!store || !seen.insert(job.data_type + store->address()).second) continue;
    const images::Recipe recipe{arguments.count,
                                arguments.size.value_or(job.model.value("image_size", images::Recipe{}.size))};
    const Stopwatch clock;
    try {
      const bool wrote = images::stores().stage(*store, recipe);
      std::cout << fmt::format("{}: {} images of {}×{}, {}\n", store->address(), recipe.count, recipe.size, recipe.size,
                               wrote ? fmt::format("written in {:.1f} s", clock.seconds()) : "already there")
                << std::flush;
    } catch (const InputError& error) {
      std::cerr << error.what() << '\n';
      status = 2;
    }
  }
  if (seen.empty()) throw InputError(arguments.file + R"(: it names no data of type "images", "parquet" or "lance")");
  for (const std::string& note : plan.notes) std::cerr << note << '\n';
  return status;
}

}  // namespace

void add_data(CLI::App& app, Invocation& invocation) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("data", "Make the published set of images in each store that an experiment names");
  command->add_option("experiment", arguments->file, "A TOML file")->required();
  command->add_option("--count", arguments->count, "How many images; by default 10000")
      ->check(CLI::Range(1, 9'999'999));
  command->add_option("--size", arguments->size, "Their side in pixels; by default the model's")
      ->check(CLI::Range(1, images::Recipe::largest_size));
  command->add_option("--set", arguments->assignments, "key=value, overriding the file")->allow_extra_args(false);
  command->callback([&invocation, arguments] { invocation.status = stage(*arguments); });
}

}  // namespace headroom::runner
