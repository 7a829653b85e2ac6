// Results get shared, so values that go by a secret's name are kept out of them.
#pragma once

#include <headroom/config/fields.hpp>

#include <regex>

namespace headroom {

namespace detail {
// Whole words only: HF_TOKEN and --api-key are secrets, and max_tokens and tokenizer are not.
inline constexpr std::string_view secret_name =
    R"((?:^|[^a-z])(?:token|secret|password|passwd|credentials?|api[-_]?key|access[-_]key(?:[-_]id)?|secret[-_]key))";

inline bool names_a_secret(const std::string& name) {
  static const std::regex pattern(fmt::format("{}$", secret_name), std::regex::icase);
  return name.size() < 256 && std::regex_search(name, pattern);
}

/// Hides all that follows `SECRET=` or `--secret `, and the password in each address.
inline std::string without_secrets(std::string text) {
  for (std::size_t at = 0; (at = text.find_first_of("=, ", at + 1)) != std::string::npos;) {
    std::string name = text.substr(at - std::min<std::size_t>(at, 64), std::min<std::size_t>(at, 64));
    name.erase(name.find_last_not_of(" \"'") + 1);
    const bool flag = name[name.find_last_of(" \"'[,") + 1] == '-';
    if ((text[at] == '=' || flag) && names_a_secret(name)) text = text.substr(0, at + 1) + "***";
  }
  for (std::size_t user = 0; (user = text.find("://", user)) != std::string::npos;) {
    const std::size_t host = text.find_first_of("@/ ", user += 3);
    if (host != std::string::npos && text[host] == '@') text.replace(user, host - user, "***");
  }
  return text;
}
}  // namespace detail

inline Json without_secrets(Json value) {
  if (value.is_string()) return detail::without_secrets(value.get<std::string>());
  if (!value.is_structured()) return value;
  bool follows_flag = false;
  for (const auto& item : value.items()) {
    Json& member = item.value();
    const bool secret =
        member.is_string() && (follows_flag || (value.is_object() && detail::names_a_secret(item.key())));
    const std::string text = value.is_array() && member.is_string() ? member.get<std::string>() : "";
    follows_flag = text.starts_with('-') && text.find('=') == std::string::npos && detail::names_a_secret(text);
    member = secret ? Json("***") : without_secrets(member);
  }
  return value;
}

}  // namespace headroom
