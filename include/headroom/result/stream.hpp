// Decodes JSON text straight into records, without the time and the memory that its tree would take.
#pragma once

#include <headroom/config/fields.hpp>

namespace headroom {
namespace detail {

/// Where a value goes. One without a target is skipped, with all that it holds.
struct Slot {
  void* target = nullptr;
  void (*assign)(void* target, const Json& value) = nullptr;
  Slot (*child)(void* target, std::string_view key) = nullptr;
  void (*check)(const void* target) = nullptr;  // once it is whole
};

template <class T>
Slot slot_for(T& value);

/// The member `key` of a table, or a new item at the end of a list.
template <class T>
Slot child_of(T& parent, std::string_view key) {
  Slot found;
  if constexpr (std::same_as<T, Json>) {
    found = slot_for(parent.is_array() ? parent.emplace_back() : parent[std::string(key)]);
  } else if constexpr (Optional<T>) {
    found = child_of(*parent, key);
  } else if constexpr (Vector<T>) {
    found = slot_for(parent.emplace_back());
  } else if constexpr (Record<T>) {
    T::fields(parent, [&](std::string_view name, auto& member) {
      if (name == key) found = slot_for(member);
    });
  }
  return found;
}

template <class T>
Slot slot_for(T& value) {
  return {&value, [](void* to, const Json& json) { decode_into(json, *static_cast<T*>(to), UnknownKeys::ignore); },
          [](void* to, std::string_view key) { return child_of(*static_cast<T*>(to), key); },
          []([[maybe_unused]] const void* whole) {
            if constexpr (requires(const T& record) { check_stored(record); })
              check_stored(*static_cast<const T*>(whole));
          }};
}

/// Takes the events of nlohmann's SAX parser.
class RecordReader {
 public:
  RecordReader(Slot root, std::size_t size) : root_(root), size_(size) {}

  std::optional<FieldError> first_error;

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  bool number_unsigned(std::uint64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) { return scalar(value); }
  bool string(const std::string& value) { return scalar(value); }
  bool binary(const Json::binary_t& value) { return scalar(value); }
  bool start_object(std::size_t /*size*/) { return open(empty_table_); }
  bool start_array(std::size_t /*size*/) { return open(empty_list_); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(const std::string& name) {
    levels_.back().key = name;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) const {
    if (position > size_) throw InputError("the JSON stops before its end, so the file is truncated or empty");
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);  // the library's error number
    throw InputError(fmt::format("not JSON in UTF-8: {}", cause.substr(0, cause.find("; last read"))));
  }

 private:
  struct Level {
    Slot slot;
    bool list = false;
    std::size_t items = 0;
    std::string key{};
  };

  bool succeeds(const auto& action) {
    try {
      action();
      return true;
    } catch (const FieldError& error) {
      if (!first_error) first_error = error.under(path());
      return false;
    }
  }

  Slot place(const Json& value) {
    if (first_error && levels_.size() > 1) return {};
    Slot slot = root_;
    if (!levels_.empty()) {
      Level& parent = levels_.back();
      ++parent.items;
      slot = parent.slot.target ? parent.slot.child(parent.slot.target, parent.key) : Slot{};
    }
    return slot.target && succeeds([&] { slot.assign(slot.target, value); }) ? slot : Slot{};
  }

  bool scalar(const Json& value) {
    place(value);
    return true;
  }

  bool open(const Json& empty) {
    levels_.push_back({.slot = place(empty), .list = empty.is_array()});
    return true;
  }

  bool close() {
    const Slot slot = levels_.back().slot;
    levels_.pop_back();
    if (slot.target && !first_error) succeeds([&] { slot.check(slot.target); });
    return true;
  }

  [[nodiscard]] std::string path() const {
    std::string text;
    for (const Level& level : levels_) {
      text += level.list ? fmt::format("[{}]", level.items - 1) : (text.empty() ? "" : ".") + level.key;
    }
    return text;
  }

  Slot root_;
  std::size_t size_;
  std::vector<Level> levels_;
  Json empty_table_ = Json::object(), empty_list_ = Json::array();
};

}  // namespace detail

/// Fills `value` as `decode` would, ignoring unknown keys, and gives each record to its `check_stored`, if it has one.
/// Bad syntax is thrown. The first bad value is returned instead, and the outermost keys are still read, since a later
/// one may tell why: the file's format is newer.
template <Record T>
[[nodiscard]] std::optional<FieldError> decode_text(std::string_view text, T& value) {
  detail::RecordReader reader(detail::slot_for(value), text.size());
  Json::sax_parse(text.data(), text.data() + text.size(), &reader);
  return reader.first_error;
}

}  // namespace headroom
