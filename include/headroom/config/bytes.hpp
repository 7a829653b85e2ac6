// Amounts of memory as people write and read them.
#pragma once

#include <headroom/config/fields.hpp>

#include <charconv>
#include <cmath>

namespace headroom {

inline constexpr std::int64_t KiB = 1024, MiB = 1024 * KiB, GiB = 1024 * MiB, TiB = 1024 * GiB;

/// "3.52 GiB" or "410 MiB".
inline std::string readable_bytes(std::int64_t count) {
  const auto bytes = static_cast<double>(count);
  if (count < 10 * KiB) return fmt::format("{} B", count);
  if (count >= GiB) return fmt::format("{:.2f} GiB", bytes / GiB);
  return fmt::format("{:.{}f} MiB", bytes / MiB, count >= 10 * MiB ? 0 : 2);
}

/// Text copied from a web page has no-break spaces, which no message could show.
inline std::string with_plain_spaces(std::string text) {
  constexpr std::string_view no_break = "\u00A0";
  for (std::size_t at = 0; (at = text.find(no_break, at)) != std::string::npos;)
    text.replace(at, no_break.size(), "  ");
  return text;
}

struct Bytes {
  std::int64_t count = 0;

  /// GB means GiB, as it does on a card's box. A bare number is refused, since 4 and 4096 both mean 4 GiB to someone.
  static Bytes parse(const Json& json) {
    std::string text = json.is_string() ? with_plain_spaces(json.get<std::string>()) : "";
    std::erase(text, ' ');
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
    for (const auto& [name, size] : units) {
      const std::string letter(name.substr(0, 1));
      const bool named = same_name(end, name) || same_name(end, letter) || same_name(end, letter + "B");
      const double count = number * static_cast<double>(size);
      if (error == std::errc() && named && count >= 0 && count <= 1024.0 * TiB) return {std::llround(count)};
    }
    throw unexpected(R"(an amount with its unit, such as "4 GiB" or "500 MiB")", json);
  }

  /// Exact, so that it parses back.
  [[nodiscard]] std::string text() const {
    const auto* unit = std::ranges::find_if(units, [&](const auto& each) { return count % each.second == 0; });
    return count == 0 ? "0 B" : fmt::format("{} {}", count / unit->second, unit->first);
  }

  static constexpr std::array<std::pair<std::string_view, std::int64_t>, 5> units{
      {{"TiB", TiB}, {"GiB", GiB}, {"MiB", MiB}, {"KiB", KiB}, {"B", 1}}};
};

}  // namespace headroom
