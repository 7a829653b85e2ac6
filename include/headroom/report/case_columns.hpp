// Fills a table that has a row for each case.
#pragma once

#include <headroom/report/axes.hpp>

namespace headroom::report {

class CaseColumns {
 public:
  /// It starts with a column for each axis.
  CaseColumns(Table& table, const std::vector<Point>& points, const Axes& axes) : table_(table), points_(points) {
    axes.add_columns(table, points, [](const Point& point, const auto& key) { return point.study->at(key); });
  }

  void add(std::string title, Role role, const auto& text_of) {
    table_.add({std::move(title), role}, points_, [&](const Point& point) { return text_of(point.measured); });
  }

  void add_batch() {
    add("batch", Role::label, [](const Case* each) { return batch_text(*each); });
  }

  void add_time(std::string title, Role role, std::optional<Series> Case::* series) {
    add(std::move(title), role, [&](const Case* each) { return time_text(median_of(each, series)); });
  }

  void add_peak(std::string title, std::optional<std::int64_t> Memory::* peak) {
    add(std::move(title), Role::number, [&](const Case* each) { return bytes_text(peak_of(each, peak)); });
  }

  void add_rate(std::string title, Figure Case::* rate) {
    add(std::move(title), Role::number, [&](const Case* each) { return number_text(figure_of(each, rate)); });
  }

  void add_share(std::string title, Figure Case::* share) {
    add(std::move(title), Role::number, [&](const Case* each) { return percent_text(figure_of(each, share), 1); });
  }

 private:
  Table& table_;
  const std::vector<Point>& points_;
};

}  // namespace headroom::report
