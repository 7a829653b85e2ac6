#include "commands.hpp"
#include "runner.hpp"

#include <headroom/plan_run.hpp>

#include <iostream>

namespace headroom::runner {
namespace {

struct Arguments {
  std::string file, out, device;
  std::vector<std::string> assignments;
  bool resume = false, dry_run = false;
};

/// The command that repeats the run, into a new folder.
std::vector<std::string> repeating(const std::string& program, const Arguments& arguments) {
  std::vector<std::string> command{program, arguments.file};
  for (const std::string& assignment : arguments.assignments) command.insert(command.end(), {"--set", assignment});
  return command;
}

int run(Arguments arguments, const std::string& program) {
  if (!arguments.device.empty()) arguments.assignments.push_back("device=" + arguments.device);
  const std::optional<ranks::Launch> launch = ranks::find_launch();
  Plan plan = read_plan(arguments.file, arguments.assignments, vocabulary(), launch ? launch->size : 1);
  ranks::Cluster cluster(catalog(), transport(), launch);
  if (!cluster.leads()) {
    // A launcher kills all ranks once one fails, so how the run went is for rank 0 alone to say.
    Interrupted::catch_signals();
    cluster.follow(plan.jobs);
    return Interrupted::signal == 0 ? 0 : 128 + Interrupted::signal;
  }
  cluster.gather(plan);
  PlanRun run(std::move(plan), catalog(), cluster, repeating(program, arguments));
  if (arguments.dry_run) {
    for (const Job& job : run.jobs()) {
      std::cout << fmt::format("{}: {}, {} {}\n", short_label(job), json_text(job.subject.options), job.sweep_type,
                               json_text(job.sweep));
    }
    return 0;
  }
  for (const Job& job : run.jobs()) catalog().expect_data(job);
  const OutputFolder folder(arguments.out.empty() ? std::nullopt : std::optional(arguments.out), arguments.resume);
  Interrupted::catch_signals();
  const std::string advice =
      fmt::format("To finish the run, repeat the command with --out {} --resume", folder.path().string());
  const auto print = [&] { std::cout << render_report(run.result_so_far(), Format::text) << std::flush; };
  try {
    run.run(folder);
  } catch (const std::system_error& error) {
    print();  // on a full disk, this is the only record of the last case
    throw std::runtime_error(fmt::format("{}\n{}", error.what(), advice));
  }
  print();
  std::cerr << fmt::format("Saved in {}\n", folder.path().string());
  if (run.result_so_far().complete) return run.result_so_far().succeeded() ? 0 : 1;
  std::cerr << advice << '\n';
  return 128 + Interrupted::signal;
}

}  // namespace

void add_run(CLI::App& app, Invocation& invocation) {
  const auto arguments = std::make_shared<Arguments>();
  app.add_option("experiment", arguments->file, "A TOML file to run");
  auto* out = app.add_option("--out", arguments->out, "Folder for the result; by default a new one under results/");
  app.add_flag("--resume", arguments->resume, "Finish the result in --out")->needs(out);
  app.add_option("--device", arguments->device, "auto, cpu, cuda or cuda:N");
  app.add_option("--set", arguments->assignments, "key=value, overriding the file")->allow_extra_args(false);
  app.add_flag("--dry-run", arguments->dry_run, "Check the file and list what would be measured");
  app.callback([&app, &invocation, arguments] {
    if (!app.get_subcommands().empty()) return;
    if (arguments->file.empty()) throw InputError(app.help());
    invocation.status = run(*arguments, invocation.arguments.front());
  });
}

}  // namespace headroom::runner
