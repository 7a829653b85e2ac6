// Results on disk.
#pragma once

#include <headroom/config/text_file.hpp>
#include <headroom/result/published.hpp>
#include <headroom/result/shape_check.hpp>
#include <headroom/result/stream.hpp>
#include <headroom/result/write_atomically.hpp>

namespace headroom {

inline void check_stored(const Case& measured) {
  expect(!measured.model.empty(), "model", "a model's name", measured.model);
  expect(measured.options.is_object(), "options", "a table", measured.options);
  expect(measured.settings.is_object(), "settings", "a table", measured.settings);
  Case::fields(measured, [](std::string_view name, const auto& member) {
    using Member = std::decay_t<decltype(member)>;
    if constexpr (std::same_as<Member, std::int64_t>) {
      expect(member >= 1, name, "an integer above 0", member);
    } else if constexpr (std::same_as<Member, std::optional<Series>>) {
      const auto valid = [](double time) { return time >= 0; };
      expect(!member || (valid(member->median) && std::ranges::all_of(member->samples, valid) &&
                         std::ranges::all_of(member->repeats, valid)),
             name, "times that are not negative", member);
    }
  });
}

inline void check_stored(const PublishedCase& row) { check_stored(detail::published_case(row, {})); }

namespace detail {

/// The keys of both formats, so that one pass reads either.
struct StoredResult {
  Result result{};
  std::optional<int> format{};
  std::optional<std::vector<Case>> cases{};
  std::optional<PublishedGpu> gpu{};
  std::optional<std::vector<PublishedCase>> results{};

  static void fields(auto& self, auto&& visit) {
    Result::fields(self.result, [&](const char* name, auto& member) {
      if (name != std::string_view("format") && name != std::string_view("cases")) visit(name, member);
    });
    visit("format", self.format);
    visit("cases", self.cases);
    visit("gpu", self.gpu);
    visit("results", self.results);
  }
};

inline Result parse_result(std::string_view text) {
  StoredResult stored;
  const std::optional<FieldError> error = decode_text(text, stored);
  if (stored.format > result_format) {
    throw InputError(fmt::format("its format is {}, newer than format {}, which headroom {} reads; upgrade headroom",
                                 *stored.format, result_format, version));
  }
  const bool published = stored.gpu && stored.results;
  if (error && (published || (stored.format && stored.cases))) throw FieldError(*error);
  if (stored.format == result_format && stored.cases) {
    stored.result.cases = std::move(*stored.cases);
    return std::move(stored.result);
  }
  if (published) return from_published(*stored.gpu, *stored.results);
  throw InputError(
      R"(not a headroom result (with "format": 1 and "cases") or the published benchmark's ("gpu" and "results"))");
}

}  // namespace detail

/// The content of result.json, with a line for each case, so that two results can be diffed. A run saves after every
/// case, so each line is encoded once and kept: a record that changes afterwards must be named to `forget`.
class ResultText {
 public:
  void forget(std::size_t case_index) { lines_["cases"].resize(std::min(case_index, lines_["cases"].size())); }

  std::string of(const Result& result) {
    std::string text;
    Result::fields(result, [&]<class Member>(const char* name, const Member& member) {
      text += fmt::format("{}\n\"{}\": ", text.empty() ? "{" : ",", name);
      if constexpr (detail::Vector<Member>) {
        std::vector<std::string>& lines = lines_[name];
        while (lines.size() < member.size()) lines.push_back(json_text(encode(member[lines.size()])));
        text += '[';
        for (std::size_t i = 0; i < member.size(); ++i) text.append(i == 0 ? "\n  " : ",\n  ").append(lines[i]);
        text += member.empty() ? "]" : "\n]";
      } else {
        text += json_text(encode(member));
      }
    });
    text += "\n}\n";
    return text;
  }

 private:
  std::map<std::string, std::vector<std::string>> lines_;
};

inline std::string result_text(const Result& result) { return ResultText().of(result); }

inline void save_result(const std::filesystem::path& file, const Result& result) {
  write_atomically(file, result_text(result));
}

/// A run's folder stands for the result.json in it.
inline std::filesystem::path result_file(const std::filesystem::path& file_or_folder) {
  std::error_code unreadable;  // opening it gives the cause
  return is_directory(file_or_folder, unreadable) ? file_or_folder / "result.json" : file_or_folder;
}

/// Reads our format or the published benchmark's. Anything else is an InputError that names the file and the cause.
inline Result load_result(const std::filesystem::path& file_or_folder) {
  const std::filesystem::path file = result_file(file_or_folder);
  std::error_code unreadable;
  // A pipe's length is known only by reading it, so its limit is what can be read at once.
  const bool piped = !is_regular_file(file, unreadable);
  const std::string text = read_text_file(file, piped ? 128 * MiB : 2 * GiB,
                                          piped ? "a result from a pipe" : "a result", detail::ShapeCheck());
  try {
    return detail::parse_result(text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file.string(), error.what()));
  }
}

}  // namespace headroom
