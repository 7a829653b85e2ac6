// runner conv|convfp16|convbfp16: times and verifies convolutions given as MIOpenDriver lines.
#include "commands.hpp"

#include <headroom/config/driver_file.hpp>
#include <headroom/measure/device_choice.hpp>
#include <headroom/measure/machine.hpp>
#include <headroom/report/output_folder.hpp>
#include <headroom/verify/conv_driver.hpp>
#include <headroom/verify/conv_text.hpp>

#include <iostream>

namespace headroom::runner {
namespace {

struct ConvArguments {
  std::string device = "auto", kernels = "stock", reference = "auto";
  std::optional<std::string> out, commands_file;
  std::int64_t seed = 0;
  bool verify = false, tf32 = false;
};

DriverFile read_commands(const ConvArguments& arguments, const CLI::App& command) {
  std::vector<std::string> words = command.remaining();
  if (arguments.verify) words.emplace_back("--verify-numerics");
  if (arguments.commands_file) return read_driver_file(*arguments.commands_file, words);
  words.insert(words.begin(), command.get_name());
  return {.lines = {parse_driver_line(words)}};
}

/// The command that repeats the run, which cannot write to the same folder.
std::vector<std::string> without_out(std::vector<std::string> words) {
  std::erase_if(words, [](const std::string& word) { return word.starts_with("--out="); });
  if (const auto out = std::ranges::find(words, "--out"); words.end() - out >= 2) words.erase(out, out + 2);
  return words;
}

void run_line(const DriverLine& line, verify::ConvDriver& driver, Result& result) {
  std::cout << '\n' << verify::problem_text(line) << std::flush;
  for (const ConvPass pass : line.passes) {
    auto [measured, verification] = driver.run(line, pass);
    std::cout << verify::pass_text(measured, verification) << std::flush;
    measured.notes.insert(measured.notes.end(), line.notes.begin(), line.notes.end());
    result.cases.push_back(std::move(measured));
    if (verification) result.verifications.push_back(std::move(*verification));
  }
}

void run(const ConvArguments& arguments, const CLI::App& command, Invocation& invocation) {
  if (invocation.arguments.at(1) != command.get_name()) {
    throw InputError(fmt::format("{}: put the options after `{}`", invocation.arguments[1], command.get_name()));
  }
  const auto options = decode<verify::DriverOptions>({{"kernels", arguments.kernels},
                                                      {"seed", arguments.seed},
                                                      {"reference", arguments.reference},
                                                      {"tf32", arguments.tf32}});
  const DriverFile commands = read_commands(arguments, command);
  const std::string bad_lines = fmt::format("{}", fmt::join(commands.errors, "\n"));
  if (commands.lines.empty()) throw InputError(bad_lines);

  Result result{.started = utc_now(), .command = without_out(invocation.arguments), .complete = false};
  result.experiment = encode(options);
  for (const std::string& error : commands.errors) result.notes.push_back("Not run: " + error);
  result.machine = describe_machine(!same_name(arguments.device, "cpu"));
  const DeviceInfo device = *result.machine.find(resolve_device(arguments.device, result.machine));
  std::optional<OutputFolder> folder;
  if (arguments.out) folder.emplace(*arguments.out);

  std::cout << fmt::format("{} ({}), {} kernels\n", device.name, device.id, name_of(options.kernels));
  verify::ConvDriver driver(options, device);
  for (const DriverLine& line : commands.lines) {
    run_line(line, driver, result);
    if (folder) folder->save_progress(result);
  }
  result.complete = true;
  if (folder) folder->save_with_reports(result);
  std::cout << verify::verdict_text(result.verifications) << std::flush;
  if (!bad_lines.empty()) throw InputError(bad_lines);
  invocation.status = result.succeeded() ? 0 : 1;
}

}  // namespace

// `app` must allow one command at most, or the `conv` of `-m conv` would start a second.
void add_conv(CLI::App& app, Invocation& invocation) {
  const auto add = [&](std::string_view name, std::string_view type) {
    const auto arguments = std::make_shared<ConvArguments>();
    CLI::App* command = app.add_subcommand(
        std::string(name), fmt::format("Time and verify a {} convolution, given by MIOpenDriver's flags", type));
    command->allow_extras()->fallthrough(false)->footer(driver_flags_help());
    command->add_flag("--verify-numerics", arguments->verify, "Compare with float64; exit 1 if a check fails");
    command->add_option("--reference", arguments->reference, "Where float64 runs: auto (the faster), device or cpu");
    command->add_option("--commands-file", arguments->commands_file, "A command a line; other flags apply to each");
    command->add_option("--device", arguments->device, "auto, cpu, cuda or cuda:N");
    command->add_option("--kernels", arguments->kernels, "stock or tuned");
    command->add_flag("--tf32", arguments->tf32, "Allow TF32 in float32 convolutions, as PyTorch does by default");
    command->add_option("--seed", arguments->seed, "Seed of the samples");
    command->add_option("--out", arguments->out, "Folder for result.json and the reports");
    command->callback([arguments, command, &invocation] { run(*arguments, *command, invocation); });
    return command;
  };
  add(name_of(DriverType::fp32), "float32");
  add(name_of(DriverType::fp16), "float16");
  add(name_of(DriverType::bf16), "bfloat16");
  // Hidden from the help. They are commands so that the error names the types that do run.
  for (const std::string_view name : unsupported_driver_types) add(name, "quantised")->group("");
}

}  // namespace headroom::runner
