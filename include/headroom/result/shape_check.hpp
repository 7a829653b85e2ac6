// Holds a result to its limits while it is being read, before any record is made: three bytes, `{},`, ask for a case.
#pragma once

#include <headroom/config/fields.hpp>

namespace headroom::detail {

/// Takes the text block by block. Bad syntax is left to the parser.
class ShapeCheck {
 public:
  void operator()(std::string_view block) {
    for (const char c : block) {
      if (in_string_) {
        in_string_ = escaped_ || c != '"';
        escaped_ = !escaped_ && c == '\\';
      } else if (c == '{' || (c == '[' && started_)) {
        open(c == '[');
      } else if (!started_) {
        expect_blank(c);
      } else if (c == '"') {
        in_string_ = true;
      } else if (c == ':' && !levels_.empty()) {
        count_key();
      } else if ((c == '}' || c == ']') && !levels_.empty()) {
        levels_.pop_back();
      }
    }
  }

 private:
  struct Level {
    bool list = false;
    std::size_t keys = 0;
  };

  /// White space, or a byte-order mark.
  static void expect_blank(char c) {
    if (std::string_view(" \t\r\n\xEF\xBB\xBF").find(c) != std::string_view::npos) return;
    throw InputError(R"(not a headroom result: it is not JSON that starts with "{")");
  }

  void open(bool list) {
    constexpr std::size_t deepest = 64;  // printing a value recurses
    constexpr std::size_t most_records = 1'000'000;
    if (levels_.size() == deepest) throw InputError(fmt::format("the JSON is nested more than {} deep", deepest));
    if (!list && !levels_.empty() && levels_.back().list && ++records_ > most_records) {
      throw InputError(fmt::format("it lists more than {} cases and other tables", most_records));
    }
    levels_.push_back({list});
    started_ = true;
  }

  void count_key() {
    constexpr std::size_t most = 2000;  // a table keeps its order, so finding a key is a search
    if (++levels_.back().keys > most) throw InputError(fmt::format("a table has more than {} keys", most));
  }

  std::vector<Level> levels_;
  std::size_t records_ = 0;
  bool started_ = false, in_string_ = false, escaped_ = false;
};

}  // namespace headroom::detail
