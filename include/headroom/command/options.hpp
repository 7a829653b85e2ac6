// The keys of `[model] type = "command"`, and the settings that a program of its own cannot be given.
#pragma once

#include <headroom/config/job.hpp>

namespace headroom::command {

inline constexpr std::string_view batch_mark = "{batch}";

struct Options {
  std::vector<std::string> args{};
  std::map<std::string, Json> env{};
  Path cwd{"."};
  double run_for = 15;        // seconds of work, after which the program is stopped
  bool wait_for_work = true;  // whether only the time in which the card is busy is work
  HEADROOM_FIELDS(args, env, cwd, run_for, wait_for_work)

  [[nodiscard]] std::map<std::string, std::string> variables() const {
    std::map<std::string, std::string> texts;
    for (const auto& [name, value] : env) texts[name] = value.is_string() ? value.get<std::string>() : value.dump();
    return texts;
  }

  void check() const {
    expect(!args.empty() && !args[0].empty(), "args", "the program and its arguments", args);
    bool marked = false;
    const auto check_text = [&](const char* key, const std::string& text) {
      if (text.find('\0') != std::string::npos) throw FieldError(key, "a program cannot be given a NUL character");
      marked = marked || text.find(batch_mark) != std::string::npos;
    };
    for (const std::string& argument : args) check_text("args", argument);
    for (const auto& [name, text] : variables()) {
      expect(!name.empty() && name.find('=') == std::string::npos, "env", "a variable's name", name);
      expect(env.at(name).is_string() || env.at(name).is_number_integer(), "env." + name,
             "a quoted string or an integer", env.at(name));
      check_text("env", text);
    }
    if (!marked) {
      throw FieldError("args",
                       fmt::format("{} is in neither args nor env, so the program would not get the size", batch_mark));
    }
    // The path is only absolute once it is known which file it is relative to.
    if (cwd.value.is_absolute() && !std::filesystem::is_directory(cwd.value)) {
      throw FieldError("cwd", "no such folder: " + cwd.text());
    }
    expect(run_for > 0 && std::isfinite(run_for), "run_for", "seconds above 0", run_for);
  }
};

/// A result would name these settings as if they had been applied.
inline void refuse_settings(Job& job) {
  const Settings& settings = job.settings;
  const Settings defaults;
  for (const auto& [key, given] : {std::pair{"precision", job.subject.precision != Subject().precision},
                                   {"kernels", settings.kernels != defaults.kernels},
                                   {"mode", settings.mode != defaults.mode},
                                   {"verify", settings.verify},
                                   {"ranks", settings.is_parallel()},
                                   {"optimizer", encode(settings.optimizer) != encode(defaults.optimizer)},
                                   {"model.weights", job.weights.has_value()},
                                   {"data", job.data_type != Subject().data || job.sample.name},
                                   {"sweep.effective_batch", !job.sweep.value("effective_batch", Json()).is_null()}}) {
    if (given) throw FieldError(key, "cannot be applied to a command, which decides that itself; use its args or env");
  }
  job.subject.precision = "own";
}

}  // namespace headroom::command
