#include "runner.hpp"
#include "commands.hpp"

#include <headroom/result/result.hpp>

#include <CLI/CLI.hpp>

namespace headroom::runner {

int main(int argc, char** argv) {
  CLI::App app("What fits on your GPU, how fast it runs, and what holds it back.", "runner");
  app.set_version_flag("--version", std::string(version));
  app.require_subcommand(0, 1);
  Invocation invocation{{argv, argv + argc}};
  for (const auto add : {add_run, add_report, add_compare, add_data, add_conv, add_list}) add(app, invocation);
  try {
    app.parse(argc, argv);
    return invocation.status;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace headroom::runner
