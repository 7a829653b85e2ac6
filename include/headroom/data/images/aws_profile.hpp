// The AWS settings that the environment and the shared profile files give. Arrow takes no endpoint from a profile, and
// Lance must be told the same as Arrow, so they are read here.
#pragma once

#include <headroom/config/text_file.hpp>
#include <headroom/data/text.hpp>

#include <sstream>

namespace headroom::images {

/// Empty when it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline std::string first_set(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if_not(values, &std::string::empty);
  return found == values.end() ? "" : *found;
}

class AwsProfile {
 public:
  AwsProfile() : name_(first_set({variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"), "default"})) {
    read(first_set({variable("AWS_CONFIG_FILE"), "~/.aws/config"}));
    read(first_set({variable("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials"}));
    if (name_ != "default" && !sections_.contains(name_)) {
      throw InputError(fmt::format("there is no AWS profile \"{}\"", name_));
    }
  }

  [[nodiscard]] std::string operator[](const std::string& key) const { return value(name_, key); }

  [[nodiscard]] std::string endpoint() const {
    return first_set({variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"),
                      value("services " + (*this)["services"], "s3.endpoint_url"), (*this)["endpoint_url"]});
  }

  [[nodiscard]] std::string region() const {
    return first_set({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), (*this)["region"]});
  }

  /// Whether it, or a profile that it builds on, takes its keys from the machine's role.
  [[nodiscard]] bool uses_instance_role() const {
    std::string profile = name_;
    for (std::size_t followed = 0; followed < sections_.size(); ++followed) {
      if (const std::string source = value(profile, "credential_source"); !source.empty())
        return source != "Environment";
      profile = value(profile, "source_profile");
    }
    return false;
  }

 private:
  static std::string bare(std::string_view text) {
    text = detail::trimmed(text);
    const bool quoted = text.size() > 1 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
    return std::string(quoted ? text.substr(1, text.size() - 2) : text);
  }

  static std::string_view without_comment(std::string_view line) {
    std::size_t at = line.find_first_of("#;");
    while (at != std::string_view::npos && at > 0 && !detail::is_space(line[at - 1]))
      at = line.find_first_of("#;", at + 1);
    return detail::trimmed(line.substr(0, at));
  }

  /// `[profile "a b"]` is `a b`, and `[services own]` is `services own`.
  static std::string section_name(std::string_view heading) {
    heading = detail::trimmed(heading);
    const std::size_t space = heading.find_first_of(" \t");
    const std::string_view kind = space == std::string_view::npos ? "" : heading.substr(0, space);
    if (kind == "profile") return bare(heading.substr(space));
    return kind == "services" ? "services " + bare(heading.substr(space)) : std::string(heading);
  }

  /// A line that is indented under `s3 =` is kept as `s3.key`. A message never quotes a line, which may hold a key.
  void read(std::string file) {
    if (file.starts_with("~/")) file.replace(0, 1, variable("HOME"));
    if (std::error_code unreachable; !std::filesystem::is_regular_file(file, unreachable)) return;
    std::istringstream lines(read_text_file(file, 4 * MiB, "an AWS profile file"));
    std::map<std::string, std::string>* section = nullptr;
    std::string line, parent;
    std::size_t depth = std::string::npos;  // of the last key that was not nested
    for (int number = 1; std::getline(lines, line); ++number) {
      if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
      // No-break spaces come with what is pasted from a web page.
      for (std::size_t at = 0; (at = line.find("\xc2\xa0", at)) != std::string::npos; at += 2)
        line.replace(at, 2, "  ");
      const std::string_view text = without_comment(line);
      if (text.empty()) continue;
      const std::size_t indent = text.data() - line.data(), equals = text.find_first_of("=:");
      if (text.starts_with('[') && text.find(']') != std::string_view::npos) {
        section = &sections_[section_name(text.substr(1, text.find(']') - 1))];
        parent.clear();
        depth = std::string::npos;
      } else if (section != nullptr && equals != std::string_view::npos) {
        std::string key = bare(text.substr(0, equals)), value = bare(text.substr(equals + 1));
        std::ranges::transform(key, key.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
        const bool nested = !parent.empty() && indent > depth;
        if (!nested) {
          parent = value.empty() ? key + "." : "";
          depth = indent;
        }
        (*section)[nested ? parent + key : key] = std::move(value);
      } else if (indent <= depth) {  // or it continues a value
        throw InputError(fmt::format("{}:{}: expected [profile], or key = value under one", file, number));
      }
    }
  }

  [[nodiscard]] std::string value(const std::string& section, const std::string& key) const {
    const auto found = sections_.find(section);
    return found != sections_.end() && found->second.contains(key) ? found->second.at(key) : "";
  }

  std::string name_;
  std::map<std::string, std::map<std::string, std::string>> sections_;
};

}  // namespace headroom::images
