// The arguments and environment of one run.
#pragma once

#include <headroom/command/options.hpp>

#include <unistd.h>

#include <sstream>

namespace headroom::command {

using Variables = std::map<std::string, std::string>;

struct Invocation {
  std::vector<std::string> args{};
  Variables env{};
  std::filesystem::path cwd{};
};

inline Variables inherited_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (const std::size_t equals = text.find('='); equals != std::string::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

namespace detail {
// JAX refuses to start when both are set, and its older releases know only the first.
inline constexpr const char* jax_fraction = "XLA_PYTHON_CLIENT_MEM_FRACTION";
inline constexpr const char* jax_new_fraction = "XLA_CLIENT_MEM_FRACTION";

inline std::string with_batch(std::string text, std::int64_t batch) {
  for (std::size_t at = text.find(batch_mark); at != std::string::npos; at = text.find(batch_mark, at)) {
    text.replace(at, batch_mark.size(), std::to_string(batch));
  }
  return text;
}

/// "cuda:N" is the Nth of the cards that we ourselves were allowed to see.
inline std::string visible_card(const std::string& device, const Variables& inherited) {
  std::string index = device.substr(device.find(':') + 1);
  if (!inherited.contains("CUDA_VISIBLE_DEVICES")) return index;
  std::istringstream cards(inherited.at("CUDA_VISIBLE_DEVICES"));
  std::string card;
  for (int left = std::stoi(index); left >= 0; --left) std::getline(cards >> std::ws, card, ',');
  return card;
}
}  // namespace detail

/// What makes JAX and TensorFlow take memory as they need it, less what the user has set. JAX's own pool grows by
/// doubling and stops at 75% of the card. CUDA's grows as asked, and keeps its peak up to the fraction given.
inline Variables allocator_variables(const Options& options) {
  Variables variables{{"XLA_PYTHON_CLIENT_PREALLOCATE", "false"},
                      {"XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async"},
                      {detail::jax_fraction, "1.0"},
                      {"TF_FORCE_GPU_ALLOW_GROWTH", "true"}};
  std::erase_if(variables, [&](const auto& each) { return options.env.contains(each.first); });
  // With preallocation on, the fraction is what JAX takes at once.
  if (options.env.contains("XLA_PYTHON_CLIENT_PREALLOCATE") || options.env.contains(detail::jax_new_fraction)) {
    variables.erase(detail::jax_fraction);
  }
  return variables;
}

inline Invocation invocation_of(const Options& options, std::int64_t batch, const std::string& device, Variables env) {
  const bool on_card = device != "cpu";
  env["PWD"] = options.cwd.text();
  env["PYTHONUNBUFFERED"] = "1";  // or the log would be out of order, and lose its end when the program is stopped
  if (on_card) {
    env["CUDA_VISIBLE_DEVICES"] = detail::visible_card(device, env);
    env.erase(detail::jax_fraction);
    env.erase(detail::jax_new_fraction);
    for (const auto& [name, value] : allocator_variables(options)) env[name] = value;
  }
  for (const auto& [name, value] : options.variables()) env[name] = detail::with_batch(value, batch);
  if (!on_card) env["CUDA_VISIBLE_DEVICES"] = "";
  Invocation invocation{.env = std::move(env), .cwd = options.cwd.value};
  for (const std::string& argument : options.args) invocation.args.push_back(detail::with_batch(argument, batch));
  return invocation;
}

}  // namespace headroom::command
