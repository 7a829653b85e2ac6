// Each command adds itself to the command line, and sets the exit status when it runs.
#pragma once

#include <CLI/App.hpp>

namespace headroom::runner {

struct Invocation {
  std::vector<std::string> arguments;  // as typed, program first
  int status = 0;                      // bad input is not set here: it is thrown as InputError
};

void add_run(CLI::App& app, Invocation& invocation);
void add_list(CLI::App& app, Invocation& invocation);
void add_report(CLI::App& app, Invocation& invocation);
void add_compare(CLI::App& app, Invocation& invocation);
void add_data(CLI::App& app, Invocation& invocation);
void add_conv(CLI::App& app, Invocation& invocation);

}  // namespace headroom::runner
