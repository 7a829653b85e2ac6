// Real numbers as Fortran writes them.
#pragma once

#include <headroom/data/text.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string_view>
#include <vector>

namespace headroom::chgcar {

using detail::is_space;
using detail::trimmed;

/// Applies an exponent that C would not read, as in 0.1D+01 or 0.1-100, and returns its end; `at` if there is none.
inline const char* apply_fortran_exponent(const char* at, const char* end, double& value) {
  const char* sign = at + (*at == 'D' || *at == 'd');
  if (sign == end || (*sign != '-' && *sign != '+')) return at;
  unsigned size = 0;
  const auto [after, error] = std::from_chars(sign + 1, end, size);
  // In 0.1-0.2 the sign starts the next number.
  if (error != std::errc() || (after != end && (*after == '.' || *after == 'E' || *after == 'e'))) return at;
  value *= std::pow(10.0, *sign == '-' ? -1.0 * size : size);
  return after;
}

/// Reads the finite number at `at` and returns its end, or null if the word there is something else.
inline const char* parse_number(const char* at, const char* end, double& value) {
  auto [after, error] = std::from_chars(at + (*at == '+'), end, value);
  if (error != std::errc()) return nullptr;
  if (after != end && !is_space(*after)) {
    if (std::string_view(at, after).find_first_of("Ee") == std::string_view::npos) {
      after = apply_fortran_exponent(after, end, value);
    }
    // A negative number may fill its field, which leaves no space before it.
    if (after != end && !is_space(*after) && *after != '-') return nullptr;
  }
  return std::isfinite(value) ? after : nullptr;
}

/// The numbers that a line starts with. What follows them is a comment, or flags.
inline std::vector<double> leading_numbers(std::string_view line) {
  std::vector<double> numbers;
  const char* end = line.data() + line.size();
  for (const char* at = line.data(); (at = std::find_if_not(at, end, is_space)) != end;) {
    double value = 0;
    at = parse_number(at, end, value);
    if (!at) break;
    numbers.push_back(value);
  }
  return numbers;
}

}  // namespace headroom::chgcar
