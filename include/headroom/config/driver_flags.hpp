// MIOpenDriver's convolution flags as they are spelt, with their defaults.
#pragma once

#include <headroom/config/conv_problem.hpp>

#include <charconv>
#include <span>

namespace headroom {

namespace detail {

struct DriverFlag {
  char letter;
  std::string_view name, preset;
  std::string_view option{};  // the member of ConvProblem that it sets
};

// The flags of one option are in the order depth, height, width.
inline constexpr auto driver_flags = std::to_array<DriverFlag>({
    {'_', "spatial_dim", "2"},
    {'n', "batchsize", "100", "batch"},
    {'c', "in_channels", "3", "in_channels"},
    {'k', "out_channels", "32", "out_channels"},
    {'g', "group_count", "1", "groups"},
    {'!', "in_d", "32", "size"},
    {'H', "in_h", "32", "size"},
    {'W', "in_w", "32", "size"},
    {'@', "fil_d", "3", "kernel"},
    {'y', "fil_h", "3", "kernel"},
    {'x', "fil_w", "3", "kernel"},
    {'#', "conv_stride_d", "1", "stride"},
    {'u', "conv_stride_h", "1", "stride"},
    {'v', "conv_stride_w", "1", "stride"},
    {'$', "pad_d", "0", "padding"},
    {'p', "pad_h", "0", "padding"},
    {'q', "pad_w", "0", "padding"},
    {'^', "dilation_d", "1", "dilation"},
    {'l', "dilation_h", "1", "dilation"},
    {'j', "dilation_w", "1", "dilation"},
    {'%', "trans_output_pad_d", "0", "output_padding"},
    {'Y', "trans_output_pad_h", "0", "output_padding"},
    {'X', "trans_output_pad_w", "0", "output_padding"},
    {'m', "mode", "conv"},
    {'b', "bias", "0"},
    {'I', "in_layout", "", "in_layout"},
    {'f', "fil_layout", "", "weight_layout"},
    {'O', "out_layout", "", "out_layout"},
    {'F', "forw", "0"},
    {'z', "pad_mode", "default"},
    {'Z', "tensor_vect", "0"},
    {'L', "vector_length", "1"},
    {'U', "in_cast_type", "-1"},
    {'R', "wei_cast_type", "-1"},
    {'T', "out_cast_type", "-1"},
    {'r', "pad_val", "0"},
    {'t', "time", "0"},
    {'i', "iter", "10"},
    {'w', "wall", "0"},
    {'V', "verify", "0"},
    {'C', "verification_cache", ""},
    {'s', "search", "0"},
    {'S', "solution", "-1"},
    {'G', "gpualloc", "0"},
    {'P', "printconv", "1"},
    {'o', "dump_output", "0"},
    {'d', "in_data", ""},
    {'e', "weights", ""},
    {'a', "in_bias", ""},
    {'D', "dout_data", ""},
});

/// The value of every flag, by its long name.
class DriverValues {
 public:
  explicit DriverValues(std::span<const std::string> words) {
    for (std::size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      if (word == "--verify-numerics") {
        verify_numerics = true;
        continue;
      }
      const std::size_t equals = word.find('=');
      const DriverFlag& flag = spelt(word.substr(0, equals));
      if (equals == std::string::npos && ++i == words.size()) throw InputError(word + ": the flag has no value");
      given_[flag.name] = equals == std::string::npos ? words[i] : word.substr(equals + 1);
    }
  }

  [[nodiscard]] bool given(std::string_view name) const { return given_.contains(name); }
  [[nodiscard]] bool changed(std::string_view name) const { return text(name) != named(name).preset; }
  [[nodiscard]] std::string text(std::string_view name) const {
    return given(name) ? given_.at(name) : std::string(named(name).preset);
  }

  [[nodiscard]] std::int64_t number(std::string_view name) const {
    const std::string digits = text(name);
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    require(error == std::errc() && end == digits.data() + digits.size(), name, "an integer");
    return value;
  }

  /// A 2-D problem ignores the depth flags, which real lines often set to 0.
  [[nodiscard]] ConvShape list(std::string_view option) const {
    ConvShape values;
    for (const DriverFlag& flag : flags_of(option)) values.push_back(number(flag.name));
    return values;
  }

  [[nodiscard]] std::size_t choice(std::string_view name, const auto& names) const {
    try {
      return choose(names, text(name));
    } catch (const FieldError& error) {
      throw error.under(label(name));
    }
  }

  void require(bool holds, std::string_view name, std::string_view expected) const {
    expect(holds, label(name), expected, text(name));
  }

  /// The same error in terms of flags.
  [[nodiscard]] FieldError translate(const FieldError& error) const {
    if (error.key.empty()) return error;
    std::vector<std::string> labels;
    for (const DriverFlag& flag : flags_of(error.key)) labels.push_back(label(flag.name));
    const std::string_view hint = error.key.ends_with("layout") ? "; --spatial_dim alone sets the rank" : "";
    return {fmt::format("{}", fmt::join(labels, ", ")), fmt::format("{}{}", error.problem, hint)};
  }

  static std::string label(std::string_view name) { return fmt::format("-{} (--{})", named(name).letter, name); }

  bool verify_numerics = false;

 private:
  static const DriverFlag& named(std::string_view name) {
    return *std::ranges::find(driver_flags, name, &DriverFlag::name);
  }

  static const DriverFlag& spelt(const std::string& word) {
    for (const DriverFlag& flag : driver_flags) {
      if (word == std::string{'-', flag.letter} || (word.starts_with("--") && word.substr(2) == flag.name)) return flag;
    }
    throw unexpected("a convolution flag of MIOpenDriver, as `runner conv --help` lists them", word);
  }

  [[nodiscard]] std::vector<DriverFlag> flags_of(std::string_view option) const {
    const bool deep = number("spatial_dim") == 3;
    std::vector<DriverFlag> flags;
    for (const DriverFlag& flag : driver_flags) {
      if (flag.option == option && (deep || !flag.name.ends_with("_d"))) flags.push_back(flag);
    }
    return flags;
  }

  std::map<std::string_view, std::string> given_;
};

}  // namespace detail

inline std::string driver_flags_help() {
  std::string help = "MIOpenDriver's flags, each with its default:";
  for (std::size_t i = 0; const auto& flag : detail::driver_flags) {
    const std::string entry = fmt::format("-{} --{} {}", flag.letter, flag.name, flag.preset);
    help += fmt::format("{}{:<28}", i++ % 3 == 0 ? "\n  " : "", entry);
  }
  return help;
}

}  // namespace headroom
