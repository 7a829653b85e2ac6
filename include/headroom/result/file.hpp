// Results on disk.
#pragma once

#include <headroom/result/published.hpp>
#include <headroom/result/stream.hpp>

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <system_error>

namespace headroom {
namespace detail {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

inline bool write_all(std::FILE* file, std::string_view text) {
  return file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size() && std::fflush(file) == 0;
}

inline std::string read_all(const std::filesystem::path& path) {
  constexpr std::size_t largest = 2 * GiB;
  const OpenFile file(std::fopen(path.c_str(), "rbe"));
  if (!file) throw InputError(std::strerror(errno));
  // A pipe has no size, so its length is checked as it is read.
  const std::size_t size = is_regular_file(path) ? file_size(path) : 0;
  std::string text, chunk(64 * KiB, '\0');
  if (size <= largest) text.reserve(size);
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    if (std::max(size, text.size() + count) > largest) throw InputError("larger than the limit of 2 GiB for a result");
    text.append(chunk, 0, count);
  }
  if (std::ferror(file.get()) != 0) throw InputError(std::strerror(errno));
  return text;
}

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

inline void check_case(const Case& measured) {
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

inline Result parse_result(std::string_view text) {
  StoredResult stored;
  const std::optional<FieldError> error = decode_text(text, stored);
  if (stored.format > result_format) {
    throw InputError(fmt::format("its format is {}, newer than format {}, which headroom {} reads; upgrade headroom",
                                 *stored.format, result_format, version));
  }
  const bool ours = stored.format == result_format && stored.cases;
  if (error && (stored.cases || (stored.gpu && stored.results))) throw FieldError(*error);
  if (!ours && !(stored.gpu && stored.results)) {
    throw InputError(
        R"(not a headroom result (with "format": 1 and "cases") or the published benchmark's ("gpu" and "results"))");
  }
  if (ours) stored.result.cases = std::move(*stored.cases);
  Result result = ours ? std::move(stored.result) : from_published(*stored.gpu, *stored.results);
  for (std::size_t i = 0; i < result.cases.size(); ++i) {
    try {
      check_case(result.cases[i]);
    } catch (const FieldError& invalid) {
      throw invalid.under(fmt::format("{}[{}]", ours ? "cases" : "results", i));
    }
  }
  return result;
}

}  // namespace detail

/// Whatever happens, `path` holds either its old content or all of `text`. A failure is a std::system_error.
inline void write_atomically(const std::filesystem::path& path, std::string_view text) {
  const auto failure = [&](int code) {
    return std::system_error(code, std::generic_category(), fmt::format("cannot write {}", path.string()));
  };
  if (exists(path) && !is_regular_file(path)) {  // renaming would replace the device or pipe itself
    const detail::OpenFile file(std::fopen(path.c_str(), "wbe"));
    if (!detail::write_all(file.get(), text)) throw failure(errno);
    return;
  }
  const std::filesystem::path target = weakly_canonical(path);  // a link stays a link
  const std::string temporary = fmt::format("{}.{}.tmp", target.string(), ::gettid());
  const detail::OpenFile file(std::fopen(temporary.c_str(), "wbe"));
  if (!detail::write_all(file.get(), text) || ::fsync(::fileno(file.get())) != 0 ||
      std::rename(temporary.c_str(), target.c_str()) != 0) {
    const int code = errno;
    std::remove(temporary.c_str());
    throw failure(code);
  }
}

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
  try {
    return detail::parse_result(detail::read_all(file));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file.string(), error.what()));
  }
}

}  // namespace headroom
