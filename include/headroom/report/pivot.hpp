// The values of one axis side by side: precisions, kernels, data sources, ranks or any other.
#pragma once

#include <headroom/report/axes.hpp>
#include <headroom/report/pair.hpp>

namespace headroom::report {

class Pivot {
 public:
  using Row = std::vector<const Point*>;

  Pivot(const std::vector<Point>& points, const Axes& axes, const std::string& key)
      : key_(key), others_(axes.without({key})) {
    constexpr std::size_t most_values = 12;  // more read better as rows, which the table of all cases has
    std::vector<const Point*> placed;
    for (const Point& point : points) {
      if (point.study->at(key).empty()) continue;
      const std::size_t column = values_(point.study->at(key));
      if (column == most_values) return;
      tallies_.resize(values_.keys.size());
      tallies_[column].count(point.measured->status);
      placed.push_back(&point);
    }

    rows_ = align(
        placed, values_.keys.size(),
        [&](const Point* p) { return others_.place(*p->study) + batch_text(*p->measured); },
        [&](const Point* p) { return values_(p->study->at(key)); });
    std::erase_if(rows_, [](const Row& row) { return std::ssize(row) - std::ranges::count(row, nullptr) < 2; });
  }

  [[nodiscard]] const std::string& key() const { return key_; }

  /// Whether no two cases differ in this axis alone.
  [[nodiscard]] bool empty() const { return rows_.empty(); }

  [[nodiscard]] Section section() const {
    Table summary;
    summary.add({title_of(key_), Role::label}, values_.keys, std::identity{});
    add_tally_columns(summary, tallies_);
    Section section{"By " + title_of(key_)};
    section.blocks.emplace_back(table());
    section.blocks.emplace_back(std::move(summary));
    return section;
  }

  /// The range of each value's ratios to the first.
  void add_findings(List& findings) const {
    for (std::size_t column = 1; column < values_.keys.size(); ++column) {
      std::vector<double> memory, speed;
      for (const Row& row : rows_) {
        if (const Figure each = memory_ratio(case_at(row[0]), case_at(row[column]))) memory.push_back(*each);
        if (const Figure each = speed_up(row, column)) speed.push_back(*each);
      }
      std::vector<std::string> parts;
      if (!memory.empty()) parts.push_back(fmt::format("takes {} the memory", range_text(memory)));
      if (!speed.empty()) parts.push_back(fmt::format("is {} as fast", range_text(speed)));
      if (parts.empty()) continue;
      findings.items.push_back({fmt::format("Against {}, {} {}, over {} where both ran.", name(0), name(column),
                                            some_of(parts), counted(std::max(memory.size(), speed.size()), "case"))});
    }
  }

 private:
  [[nodiscard]] std::string name(std::size_t column) const { return facet_text(key_, values_.keys[column]); }

  /// A median step hides a source's stalls, and more ranks do more work in one.
  [[nodiscard]] bool by_throughput() const { return key_ == "data" || key_ == "ranks"; }

  [[nodiscard]] Figure speed_up(const Row& row, std::size_t column) const {
    const Case *base = case_at(row[0]), *other = case_at(row[column]);
    const auto times = shared_times(base, other);
    if (times == nullptr) return std::nullopt;
    return by_throughput() ? ratio(other->items_per_s, base->items_per_s)
                           : ratio(median_of(base, times), median_of(other, times));
  }

  [[nodiscard]] Table table() const {
    Table table{.caption = fmt::format("Memory and speed-up are ratios to {}, the speed-up by {}.", name(0),
                                       by_throughput() ? "throughput" : "time")};
    others_.add_columns(table, rows_, [](const Row& row, const auto& key) { return first_in(row).study->at(key); });
    if (others_.batches) {
      table.add({"batch", Role::label}, rows_, [](const Row& row) { return batch_text(*first_in(row).measured); });
    }
    for (std::size_t column = 0; column < values_.keys.size(); ++column) {
      const auto case_of = [&](const Row& row) { return case_at(row[column]); };
      add_case_columns(table, name(column), rows_, case_of, true);
      if (by_throughput()) {
        table.add({"items/s", Role::number, name(column)}, rows_,
                  [&](const Row& row) { return number_text(figure_of(case_of(row), &Case::items_per_s)); });
      }
      if (column == 0) continue;
      table.add({"memory", Role::number, name(column)}, rows_,
                [&](const Row& row) { return ratio_text(memory_ratio(case_at(row[0]), case_of(row))); });
      table.add({"speed-up", Role::number, name(column)}, rows_,
                [&](const Row& row) { return ratio_text(speed_up(row, column)); });
    }
    return table;
  }

  std::string key_;
  Axes others_;
  Index values_;
  std::vector<Tally> tallies_;
  std::vector<Row> rows_;
};

inline std::vector<Pivot> pivots_of(const std::vector<Point>& points, const Axes& axes) {
  std::vector<Pivot> pivots;
  const Axes compared = axes.without({"workload", "variant", "sample", "grid"});
  for (const std::string& key : compared.keys) {
    if (pivots.emplace_back(points, axes, key).empty()) pivots.pop_back();
  }
  return pivots;
}

}  // namespace headroom::report
