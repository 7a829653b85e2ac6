// Plain structs to and from JSON. Options and result records list their members once, with HEADROOM_FIELDS.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#define HEADROOM_VISIT_FIELD(member) visit(#member, self.member);
#define HEADROOM_VISIT_FIELDS(...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(HEADROOM_VISIT_FIELD, __VA_ARGS__))
#define HEADROOM_FIELDS(...) \
  static void fields(auto& self, auto&& visit) { HEADROOM_VISIT_FIELDS(__VA_ARGS__) }

namespace headroom {

using Json = nlohmann::ordered_json;

/// Bad usage or input, which the runner reports with exit status 2.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A value that its field cannot take. `key` is the dotted path, by which a reader of files finds the line.
struct FieldError : InputError {
  FieldError(std::string at, std::string why)
      : InputError(at.empty() ? why : at + ": " + why), key(std::move(at)), problem(std::move(why)) {}

  [[nodiscard]] FieldError under(std::string_view parent) const {
    return {fmt::format("{}{}{}", parent, key.empty() || parent.empty() ? "" : ".", key), problem};
  }

  std::string key, problem;
};

/// Compact JSON. Bytes that are not UTF-8, as a path or a library's message may hold, become U+FFFD.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline FieldError unexpected(std::string_view expected, const Json& seen) {
  constexpr std::size_t longest = 80;
  const std::string text = json_text(seen);
  return {"",
          fmt::format("expected {}, saw {}{}", expected, text.substr(0, longest), text.size() > longest ? "…" : "")};
}

inline bool same_name(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

/// The position of `seen` among `names`, whatever its case.
inline std::size_t choose(const auto& names, const Json& seen) {
  for (std::size_t i = 0; seen.is_string() && i < names.size(); ++i) {
    if (same_name(names[i], seen.get_ref<const std::string&>())) return i;
  }
  throw unexpected(fmt::format("one of {}", fmt::join(names, ", ")), seen);
}

struct NoOptions {
  static void fields(auto& /*self*/, auto&& /*visit*/) {}
};

namespace detail {
struct IgnoreField {
  void operator()(std::string_view /*name*/, const auto& /*value*/) const {}
};
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept Vector = std::same_as<T, std::vector<typename T::value_type>>;
template <class T>
concept Array = std::same_as<T, std::array<typename T::value_type, std::tuple_size<T>::value>>;
template <class T>
concept Map = std::same_as<T, std::map<std::string, typename T::mapped_type>>;
/// A value that is written as text, such as "4 GiB".
template <class T>
concept Spelt = requires(const T& value, const Json& json) {
  { T::parse(json) } -> std::same_as<T>;
  { value.text() } -> std::same_as<std::string>;
};
}  // namespace detail

template <class T>
concept Record = std::default_initializable<T> && requires(T& value) { T::fields(value, detail::IgnoreField{}); };

/// An enum is spelt by a `names_of(Enum)` beside it, which returns its names in order.
template <class E>
  requires std::is_enum_v<E>
constexpr std::string_view name_of(E value) {
  return names_of(value)[static_cast<std::size_t>(value)];
}

template <class T>
Json encode(const T& value) {
  if constexpr (detail::Optional<T>) {
    return value ? encode(*value) : Json();
  } else if constexpr (detail::Spelt<T>) {
    return value.text();
  } else if constexpr (Record<T>) {
    Json object = Json::object();
    T::fields(value, [&](const char* name, const auto& member) { object.emplace(name, encode(member)); });
    return object;
  } else if constexpr (detail::Vector<T> || detail::Array<T>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(encode(item));
    return list;
  } else if constexpr (std::is_enum_v<T>) {
    return std::string(name_of(value));
  } else {
    return Json(value);
  }
}

/// Options reject keys that they do not know; a stored result may carry keys that a later release added.
enum class UnknownKeys { reject, ignore };

template <class T>
void decode_into(const Json& json, T& value, UnknownKeys unknown);

namespace detail {
template <Record T>
void decode_record(const Json& json, T& value, UnknownKeys unknown) {
  if (!json.is_object()) throw unexpected("a table", json);
  if (unknown == UnknownKeys::reject) {
    std::vector<std::string_view> valid;
    T::fields(value, [&](std::string_view name, const auto& /*member*/) { valid.push_back(name); });
    for (const auto& item : json.items()) {
      if (std::ranges::find(valid, item.key()) != valid.end()) continue;
      throw FieldError(item.key(), fmt::format("unknown key; valid: {}", fmt::join(valid, ", ")));
    }
  }
  T::fields(value, [&](const char* name, auto& member) {
    const auto found = json.find(name);
    try {
      if (found != json.end()) decode_into(*found, member, unknown);
    } catch (const FieldError& error) {
      throw error.under(name);
    }
  });
  if constexpr (requires { value.check(); }) value.check();
}

template <class T>
void decode_scalar(const Json& json, T& value) {
  if constexpr (std::same_as<T, bool>) {
    if (!json.is_boolean()) throw unexpected("true or false", json);
  } else if constexpr (std::integral<T>) {
    if (!json.is_number_integer() || !std::in_range<T>(json.get<std::int64_t>())) throw unexpected("an integer", json);
  } else if constexpr (std::floating_point<T>) {
    if (!json.is_number()) throw unexpected("a number", json);
  } else if constexpr (std::same_as<T, std::string>) {
    if (!json.is_string()) throw unexpected("a quoted string", json);
  }
  value = json.get<T>();
}
}  // namespace detail

/// Members that `json` omits keep their values. A record's `check()`, if it has one, runs last.
template <class T>
void decode_into(const Json& json, T& value, UnknownKeys unknown) {
  if constexpr (detail::Optional<T>) {
    value.reset();
    if (!json.is_null()) decode_into(json, value.emplace(typename T::value_type{}), unknown);
  } else if constexpr (detail::Spelt<T>) {
    value = T::parse(json);
  } else if constexpr (Record<T>) {
    detail::decode_record(json, value, unknown);
  } else if constexpr (detail::Vector<T> || detail::Array<T>) {
    if (!json.is_array()) throw unexpected("a list", json);
    if constexpr (detail::Vector<T>) value.assign(json.size(), {});
    if (json.size() != value.size()) throw unexpected(fmt::format("a list of {}", value.size()), json);
    for (std::size_t i = 0; i < value.size(); ++i) decode_into(json[i], value[i], unknown);
  } else if constexpr (detail::Map<T>) {
    if (!json.is_object()) throw unexpected("a table", json);
    for (const auto& item : json.items()) decode_into(item.value(), value[item.key()], unknown);
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(choose(names_of(T{}), json));
  } else {
    detail::decode_scalar(json, value);
  }
}

template <class T>
T decode(const Json& json, UnknownKeys unknown = UnknownKeys::reject) {
  T value{};
  decode_into(json, value, unknown);
  return value;
}

/// For `check()`: rejects the field `key` unless `holds`.
inline void expect(bool holds, std::string_view key, std::string_view expected, const auto& seen) {
  if (!holds) throw unexpected(expected, encode(seen)).under(key);
}

/// For `check()`: every integer field of `options` is a size. The bound keeps products of sizes within 64 bits.
template <Record T>
void expect_sizes(const T& options) {
  constexpr std::int64_t largest = 1 << 20;
  const auto valid = [](std::int64_t size) { return size >= 1 && size <= largest; };
  T::fields(options, [&]<class Member>(std::string_view name, const Member& member) {
    if constexpr (std::same_as<Member, std::int64_t>) {
      expect(valid(member), name, fmt::format("an integer from 1 to {}", largest), member);
    } else if constexpr (detail::Array<Member>) {
      expect(std::ranges::all_of(member, valid), name, fmt::format("integers from 1 to {}", largest), member);
    }
  });
}

}  // namespace headroom
