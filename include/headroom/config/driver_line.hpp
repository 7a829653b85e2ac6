// What a MIOpenDriver command asks for, with MIOpen's meaning of each flag.
#pragma once

#include <headroom/config/driver_flags.hpp>

namespace headroom {

/// The first word of a command.
enum class DriverType { fp32, fp16, bf16 };
constexpr auto names_of(DriverType /*tag*/) {
  return std::to_array<std::string_view>({"conv", "convfp16", "convbfp16"});
}
inline constexpr auto unsupported_driver_types = std::to_array<std::string_view>({"convint8", "convfp8", "convbfp8"});

struct DriverLine {
  DriverType type = DriverType::fp32;
  ConvProblem problem{};
  std::int64_t batch = 1, iterations = 1;
  std::vector<ConvPass> passes{};
  bool verify = false;
  std::vector<std::string> notes{};  // on flags that did not do what they seem to say
  int number = 0;                    // in a file of commands
};

namespace detail {

inline void refuse_other_maths(const DriverValues& values, DriverType type) {
  for (const char* name : {"tensor_vect", "vector_length"}) {
    values.require(!values.changed(name), name, "its default, since vectorised layouts are not supported");
  }
  const std::string_view own = std::array{"fp32", "fp16", "bf16"}[static_cast<std::size_t>(type)];
  for (const char* name : {"in_cast_type", "wei_cast_type", "out_cast_type"}) {
    values.require(!values.changed(name) || values.text(name) == own, name,
                   fmt::format("-1 or {}, since casts are not supported", own));
  }
  for (const char* name : {"in_data", "weights", "in_bias", "dout_data"}) {
    values.require(!values.changed(name), name, "no file, since the data is drawn from --seed");
  }
}

inline void note_idle_flags(const DriverValues& values, DriverLine& line) {
  const auto note = [&](std::string_view name, std::string_view why) {
    line.notes.push_back(fmt::format("{} {} has no effect: {}.", DriverValues::label(name), values.text(name), why));
  };
  // Their values are read all the same, so that a flag which lost its own does not swallow the next flag.
  for (const char* name : {"time", "wall", "gpualloc", "printconv"}) static_cast<void>(values.number(name));
  if (values.number("pad_val") != 0) note("pad_val", "the padding is zeros, as it is in MIOpen");
  if (values.number("search") != 0) note("search", "the library's heuristics choose the kernel");
  if (values.changed("solution")) note("solution", "MIOpen's solvers do not exist here");
  if (values.number("dump_output") != 0) note("dump_output", "no buffers are saved");
  if (values.changed("verification_cache")) note("verification_cache", "the reference is always computed");
  for (const char* name : {"in_d", "fil_d"}) {
    if (line.problem.size.size() == 2 && values.given(name) && values.number(name) > 1) {
      note(name, "the problem is 2-D without --spatial_dim 3");
    }
  }
}

inline void apply_pad_mode(const DriverValues& values, DriverLine& line) {
  constexpr auto modes = std::to_array<std::string_view>({"default", "same", "valid"});
  const std::string_view mode = modes[values.choice("pad_mode", modes)];
  if (mode == "default") return;
  ConvProblem& problem = line.problem;
  const auto ones = [](const ConvShape& list) { return std::ranges::count(list, 1) == std::ssize(list); };
  if (problem.transposed || !(ones(problem.dilation) || ones(problem.kernel))) {
    line.notes.push_back(fmt::format("-z {} has no effect on a transposed or dilated filter, as in MIOpen.", mode));
    return;
  }
  for (std::size_t d = 0; d < problem.size.size(); ++d) {
    if (std::min({problem.size[d], problem.kernel[d], problem.stride[d]}) < 1) return;  // check() names the flag
    const std::int64_t rest = (problem.size[d] - 1) % problem.stride[d] + 1;
    problem.padding[d] = mode == "same" ? std::max<std::int64_t>(problem.kernel[d] - rest, 0) / 2 : 0;
  }
}

inline void read_problem(const DriverValues& values, DriverLine& line) {
  values.require(values.number("spatial_dim") == 2 || values.number("spatial_dim") == 3, "spatial_dim", "2 or 3");
  line.batch = values.number("batchsize");
  ConvProblem& problem = line.problem;
  problem.size = values.list("size");
  problem.kernel = values.list("kernel");
  problem.stride = values.list("stride");
  problem.padding = values.list("padding");
  problem.dilation = values.list("dilation");
  problem.output_padding = values.list("output_padding");
  problem.in_channels = values.number("in_channels");
  problem.out_channels = values.number("out_channels");
  problem.groups = values.number("group_count");
  problem.bias = values.number("bias") != 0;
  problem.transposed = values.choice("mode", std::to_array<std::string_view>({"conv", "trans"})) == 1;
  problem.in_layout = values.text("in_layout");
  problem.weight_layout = values.text("fil_layout");
  problem.out_layout = values.text("out_layout");
  apply_pad_mode(values, line);
  if (!problem.transposed && std::ranges::max(problem.output_padding) > 0) {
    line.notes.emplace_back("Output padding has no effect without -m trans, as in MIOpen.");
    problem.output_padding = {0};
  }
  try {
    problem.check();
    problem.check_batch(line.batch);
  } catch (const FieldError& error) {
    throw values.translate(error);
  }
}

inline void read_passes(const DriverValues& values, DriverLine& line) {
  const std::int64_t mask = values.number("forw");
  values.require(mask == 0 || (mask > 0 && mask % 8 != 0), "forw",
                 "0 for all passes, or a sum of 1 (forward), 2 (input gradient) and 4 (weight gradient)");
  for (const ConvPass pass : {ConvPass::forward, ConvPass::input_grad, ConvPass::weight_grad}) {
    if (mask == 0 || ((mask >> static_cast<int>(pass)) & 1) != 0) line.passes.push_back(pass);
  }
  if (line.problem.bias && line.passes.back() != ConvPass::forward) line.passes.push_back(ConvPass::bias_grad);
  if (mask >= 7) {
    line.notes.push_back(fmt::format("-F {} is read as MIOpen's bit mask, not as iree-turbine's list of cases.", mask));
  }
}

}  // namespace detail

/// `words` are the type, then the flags. A repeated flag keeps its last value.
inline DriverLine parse_driver_line(std::span<const std::string> words) {
  DriverLine line;
  line.type = decode<DriverType>(words.empty() ? "" : words.front());
  const detail::DriverValues values(words.subspan(1));
  detail::refuse_other_maths(values, line.type);
  detail::read_problem(values, line);
  detail::read_passes(values, line);
  detail::note_idle_flags(values, line);
  line.iterations = values.number("iter");
  values.require(line.iterations >= 1 && line.iterations <= 1'000'000, "iter", "an integer from 1 to 1000000");
  line.verify = values.number("verify") != 0 || values.verify_numerics;
  return line;
}

}  // namespace headroom
