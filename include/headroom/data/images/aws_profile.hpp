// The AWS settings that the environment and the shared profile files give. Arrow takes no endpoint from a profile, and
// Lance must be told the same as Arrow, so they are read here.
#pragma once

#include <headroom/config/fields.hpp>

#include <fstream>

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
    read(first_set({variable("AWS_CONFIG_FILE"), variable("HOME") + "/.aws/config"}));
    read(first_set({variable("AWS_SHARED_CREDENTIALS_FILE"), variable("HOME") + "/.aws/credentials"}));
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
  static std::string trimmed(const std::string& text) {
    const std::size_t first = text.find_first_not_of(" \t\r");
    return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r") + 1 - first);
  }

  /// An indented line under `s3 =` is kept as `s3.key`.
  void read(const std::string& file) {
    std::ifstream lines(file);
    std::string section, parent;
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
      const std::string text = trimmed(line.substr(0, std::min(line.find(" #"), line.find(" ;"))));
      if (text.starts_with('[')) {
        section = trimmed(text.substr(1, text.find(']') - 1));
        if (section.starts_with("profile ")) section = trimmed(section.substr(section.find(' ')));
        sections_[section];
        parent.clear();
      } else if (const std::size_t equals = text.find('=');
                 equals != std::string::npos && text.find_first_of("#;") != 0) {
        std::string key = trimmed(text.substr(0, equals));
        std::ranges::transform(key, key.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
        const std::string value = trimmed(text.substr(equals + 1));
        if (line[0] != ' ' && line[0] != '\t') parent = value.empty() ? key + "." : "";
        sections_[section][parent + key] = value;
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
