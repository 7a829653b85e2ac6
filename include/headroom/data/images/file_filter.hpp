// Picks a store's own files from a listing, and keeps account of the rest.
#pragma once

#include <headroom/config/fields.hpp>

namespace headroom::images {

/// What is hidden, or in a hidden folder, is an editor's or an archiver's.
inline bool concealed(std::string_view name) {
  return name.starts_with('.') || name.find("/.") != std::string_view::npos;
}

class FileFilter {
 public:
  explicit FileFilter(std::vector<std::string_view> endings) : endings_(std::move(endings)) {}

  bool takes(std::string_view name) {
    const std::string_view ending = name.substr(std::min(name.rfind('.'), name.size()));
    const bool taken =
        !concealed(name) && std::ranges::any_of(endings_, [&](auto each) { return same_name(each, ending); });
    if (!taken) leave_out(name);
    return taken;
  }

  /// The example is a visible file if there is one, since that may be data that was meant to be read.
  void leave_out(std::string_view name) {
    const auto rank = [](std::string_view each) { return std::pair(concealed(each), each); };
    if (left_out_++ == 0 || rank(name) < rank(example_)) example_ = name;
  }

  void add_note(std::vector<std::string>& notes, std::string_view wanted) const {
    if (left_out_ == 0) return;
    notes.push_back(fmt::format("Left out for not being {} ({}): {}{}.", wanted, fmt::join(endings_, ", "), example_,
                                left_out_ == 1 ? "" : fmt::format(" and {} more", left_out_ - 1)));
  }

 private:
  std::vector<std::string_view> endings_;
  std::int64_t left_out_ = 0;
  std::string example_;
};

}  // namespace headroom::images
