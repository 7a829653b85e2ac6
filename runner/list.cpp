#include "commands.hpp"
#include "runner.hpp"

#include <headroom/config/schema.hpp>
#include <headroom/measure/machine.hpp>
#include <headroom/ranks/transport.hpp>

#include <iostream>

namespace headroom::runner {
namespace {

void print_schemas(std::string_view heading, const std::vector<Schema>& schemas) {
  std::cout << heading << ":\n";
  for (const Schema& schema : schemas) {
    std::vector<std::string> options;
    for (const auto& item : schema.defaults.items()) {
      options.push_back(item.value().is_null() ? item.key()
                                               : fmt::format("{} = {}", item.key(), json_text(item.value())));
    }
    const std::string text =
        schema.missing ? "not in this build: " + *schema.missing : fmt::to_string(fmt::join(options, ", "));
    std::cout << fmt::format("  {:<10} {}\n", schema.type, text);
  }
}

void list() {
  const Vocabulary& vocabulary = runner::vocabulary();
  print_schemas("Models", vocabulary.models);
  print_schemas("Sweeps", vocabulary.sweeps);
  print_schemas("Data", vocabulary.data);
  std::cout << fmt::format("Precisions:\n  {}\nDevices:\n", fmt::join(vocabulary.precisions, ", "));
  const Machine machine = describe_machine();
  for (const DeviceInfo& device : machine.devices) {
    std::cout << fmt::format("  {:<10} {}, {}\n", device.id, device.name,
                             readable_bytes(device.memory_bytes.value_or(0)));
  }
  if (machine.gpu_problem) std::cout << "  " << *machine.gpu_problem << '\n';
#ifdef HEADROOM_CUDA
  constexpr std::string_view cuda = "with";
#else
  constexpr std::string_view cuda = "without";
#endif
#ifdef HEADROOM_KERNELS
  constexpr std::string_view kernels = "with tuned GPU kernels";
#else
  constexpr std::string_view kernels = "without tuned GPU kernels, which need an nvcc of LibTorch's CUDA version";
#endif
  std::cout << fmt::format("Build:\n  headroom {} on LibTorch {}, {} CUDA\n  {}\n", version, *machine.torch, cuda,
                           kernels);
  for (const bool on_card : {true, false}) {
    const auto how = ranks::missing_backend(transport(), on_card);
    std::cout << fmt::format("  {} ranks over {}{}\n", how ? "without" : "with", ranks::backend_name(on_card),
                             how ? ": " + *how : "");
  }
}

}  // namespace

void add_list(CLI::App& app, Invocation& /*invocation*/) {
  app.add_subcommand("list", "Models with their options, precisions, devices, and what this build has")->callback(list);
}

}  // namespace headroom::runner
