// Stores side by side: how much of the synthetic speed each keeps, and what holds it back.
#pragma once

#include <headroom/report/case_columns.hpp>

namespace headroom::report {

inline const Loading* loading_of(const Case* measured) {
  return ran(measured) && measured->loading ? &*measured->loading : nullptr;
}

inline bool has_stores(const std::vector<Point>& points) {
  return std::ranges::any_of(points, [](const Point& point) { return loading_of(point.measured) != nullptr; });
}

inline Section sources_section(std::vector<Point> points, const Axes& axes) {
  Section section{"By data source"};
  if (!has_stores(points)) return section;
  std::erase_if(points, [](const Point& point) { return point.measured->purpose == Purpose::probe; });
  Table table{.caption =
                  "All figures are of the timed window, which ends once the store has given as much as was used."};
  CaseColumns columns(table, points, axes.with("data"));
  const auto add_loading = [&](std::string title, Role role, const auto& text_of) {
    columns.add(std::move(title), role,
                [&](const Case* each) { return loading_of(each) ? text_of(*each->loading) : ""; });
  };
  if (axes.batches) columns.add_batch();
  columns.add("status", Role::word, status_text);
  columns.add("time", Role::number,
              [](const Case* each) { return time_text(in_ms(figure_of(each, &Case::window_s))); });
  columns.add_rate("images/s", &Case::items_per_s);
  columns.add_rate("TFLOP/s", &Case::tflops);
  columns.add_share("MFU", &Case::mfu);
  columns.add_share("of synthetic", &Case::share_of_synthetic);
  add_loading("waiting", Role::number,
              [](const Loading& its) { return time_text(1e3 * (its.read_wait_s + its.decode_wait_s)); });
  add_loading("limit", Role::word, [](const Loading& its) { return std::string(name_of(its.limit)); });
  add_loading("read", Role::detail, [](const Loading& its) { return readable_bytes(its.bytes); });
  add_loading("requests", Role::detail, [](const Loading& its) { return std::to_string(its.requests); });
  add_loading("retries", Role::detail,
              [](const Loading& its) { return its.retries > 0 ? count_text(its.retries) : ""; });
  add_loading("decoder", Role::detail,
              [](const Loading& its) { return its.gpu_decoded > 0 ? its.decoder : "libjpeg-turbo"; });
  section.blocks.emplace_back(std::move(table));
  return section;
}

inline void add_source_findings(List& findings, const std::vector<Point>& points, const Axes& axes) {
  const Axes named = axes.with("data");
  const auto add = [&](fmt::format_string<std::string> sentence, Tone tone, const auto& holds) {
    std::vector<std::string> names;
    for (const Point& point : points) {
      if (const Loading* its = loading_of(point.measured); its && holds(*point.measured, *its))
        names.push_back(named.name(point));
    }
    if (!names.empty()) findings.items.push_back({fmt::format(sentence, some_of(names)), tone});
  };
  const auto limited_by = [](Limit limit) {
    return [limit](const Case&, const Loading& its) { return its.limit == limit; };
  };
  add("The model is the limit, not the data, for {}.", Tone::plain, limited_by(Limit::model));
  add("Reading is the limit for {}: more `readers` or a nearer store would help.", Tone::warning,
      limited_by(Limit::reading));
  add("Decoding is the limit for {}: more `workers`, more cores or smaller images would help.", Tone::warning,
      limited_by(Limit::decoding));
  add("Steps hardly wait, yet are slower than on synthetic data, for {}: loading shares the device or the cores.",
      Tone::warning, [](const Case& each, const Loading& its) {
        return its.limit == Limit::model && each.share_of_synthetic.value_or(1) < 0.95;
      });
  add("The window was short beside the store's large reads, so most of its images came before it, for {}: more "
      "`timing.steps` would show the store's speed.",
      Tone::warning, [](const Case&, const Loading& its) { return 2 * its.bytes < its.image_bytes; });
  add("Over twice the images' bytes were read for {}: with Parquet, raise `shuffle_block` or shrink the row groups.",
      Tone::warning, [](const Case&, const Loading& its) { return its.bytes > 2 * its.image_bytes + 64 * MiB; });
}

}  // namespace headroom::report
