// A file of MIOpenDriver commands, as people paste them from logs and shells.
#pragma once

#include <headroom/config/driver_line.hpp>
#include <headroom/config/text_file.hpp>

#include <sstream>

namespace headroom {

struct DriverFile {
  std::vector<DriverLine> lines{};
  std::vector<std::string> errors{};  // one for each line that cannot be run, with its place
};

inline constexpr std::int64_t driver_file_limit = 16 * MiB;
inline constexpr std::size_t driver_command_limit = 10'000;

namespace detail {

/// Up to a comment, and without the quotes and backslashes that a shell needs around flags such as -! and -$.
inline std::vector<std::string> shell_words(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream(with_plain_spaces(text));
  for (std::string word; stream >> word && !word.starts_with('#');) {
    std::erase_if(word, [](char c) { return c == '\\' || c == '\'' || c == '"' || c == '`'; });
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

/// Drops what stands before the type: a log's prefix, a prompt, shell variables, the program.
inline void drop_prefix(std::vector<std::string>& words) {
  const auto is_program = [](const std::string& word) { return word.ends_with("MIOpenDriver"); };
  if (const auto program = std::ranges::find_if(words, is_program); program != words.end()) {
    words.erase(words.begin(), program + 1);
    return;
  }
  // The type must precede every flag, or the `-m conv` in half of a wrapped line would pass for one.
  const auto is_flag = [](const std::string& word) { return word.size() > 1 && word.front() == '-'; };
  const auto flag = std::ranges::find_if(words, is_flag);
  if (flag == words.begin() || flag == words.end()) {
    throw unexpected("a command such as `convfp16 -n 32 -c 64`", fmt::format("{}", fmt::join(words, " ")));
  }
  words.erase(words.begin(), flag - 1);
}

}  // namespace detail

/// `overrides` are flags for every line. A bad line is recorded, and does not stop the rest.
inline DriverFile parse_driver_file(std::istream& stream, std::string_view name,
                                    const std::vector<std::string>& overrides = {}) {
  static_cast<void>(detail::DriverValues(overrides));  // a mistake in these is not the fault of any line
  DriverFile file;
  int read = 0;
  for (std::string text; std::getline(stream, text);) {
    const int number = ++read;
    if (constexpr std::string_view bom = "\xEF\xBB\xBF"; text.starts_with(bom)) text.erase(0, bom.size());
    const auto continues = [&] { return text.substr(0, text.find_last_not_of(" \t\r") + 1).ends_with('\\'); };
    std::vector<std::string> words = detail::shell_words(text);
    while (!words.empty() && continues() && std::getline(stream, text)) {
      ++read;
      std::ranges::copy(detail::shell_words(text), std::back_inserter(words));
    }
    if (words.empty()) continue;
    if (file.lines.size() + file.errors.size() == driver_command_limit) {
      throw InputError(fmt::format("{}:{}: the limit is {} commands; keep each only once, as `sort -u` does", name,
                                   number, driver_command_limit));
    }
    try {
      detail::drop_prefix(words);
      words.insert(words.end(), overrides.begin(), overrides.end());
      file.lines.push_back(parse_driver_line(words));
      file.lines.back().number = number;
    } catch (const InputError& error) {
      file.errors.push_back(fmt::format("{}:{}: {}", name, number, error.what()));
    }
  }
  return file;
}

inline DriverFile read_driver_file(const std::filesystem::path& path, const std::vector<std::string>& overrides = {}) {
  std::istringstream stream(read_text_file(path, driver_file_limit, "a file of commands"));
  DriverFile file = parse_driver_file(stream, path.string(), overrides);
  if (file.lines.empty() && file.errors.empty()) throw InputError(path.string() + ": the file holds no command");
  return file;
}

}  // namespace headroom
