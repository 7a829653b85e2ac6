// Keeps keys and passwords out of messages.
#pragma once

#include <string>

namespace headroom::images {

inline std::string hidden(std::string text, const std::string& secret) {
  for (std::size_t at = 0; !secret.empty() && (at = text.find(secret, at)) != std::string::npos; at += 3) {
    text.replace(at, secret.size(), "***");
  }
  return text;
}

/// The `user:password@` of an address, or nothing.
inline std::string login_in(const std::string& address) {
  const std::size_t scheme = address.find("://"), at = address.rfind('@');
  const std::size_t first = scheme == std::string::npos ? 0 : scheme + 3;
  return at == std::string::npos || at < first ? "" : address.substr(first, at - first);
}

}  // namespace headroom::images
