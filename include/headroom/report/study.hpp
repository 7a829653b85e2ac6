// A result's cases, recommendations and verifications, gathered by subject.
#pragma once

#include <headroom/report/facets.hpp>
#include <headroom/report/figures.hpp>
#include <headroom/report/group.hpp>

#include <functional>

namespace headroom::report {

inline std::pair<std::int64_t, std::int64_t> size_of(const Case* measured) {
  return {measured->batch, measured->micro_batches};
}

/// A subject, with all that its result holds on it.
struct Study {
  const Subject* subject = nullptr;
  Facets facets{};
  double voxels = 0;                 // 0 where the input is not a grid
  std::vector<const Case*> cases{};  // by batch
  const Recommendation* advice = nullptr;
  std::vector<const Verification*> checks{};

  [[nodiscard]] const std::string& at(std::string_view key) const { return value_of(facets, key); }
  [[nodiscard]] bool searched() const { return advice != nullptr && advice->sweep != "list"; }

  /// Recommending the only size that was listed would be noise, and without a model no size is known to fit.
  [[nodiscard]] bool advises() const {
    return advice != nullptr && advice->mode != "load" &&
           (searched() || cases.size() > 1 || advice->effective_batch || advice->failed);
  }
};

/// The grid of each sample. A case that failed early does not know it, but another of the same sample may.
class Grids {
 public:
  explicit Grids(const Result& result) {
    for (const Case& each : result.cases) {
      if (each.input && !each.input->shape.empty()) shapes_.try_emplace(key(each), each.input->shape);
    }
  }

  std::vector<std::int64_t> operator()(const Subject& subject) const {
    if (const auto found = shapes_.find(key(subject)); found != shapes_.end()) return found->second;
    const Json grid = option(subject);
    const bool sizes = grid.is_array() && std::all_of(grid.begin(), grid.end(), std::mem_fn(&Json::is_number_integer));
    return sizes ? grid.get<std::vector<std::int64_t>>() : std::vector<std::int64_t>{};
  }

 private:
  static Json option(const Subject& subject) {
    return subject.options.contains("grid") ? subject.options["grid"] : Json();
  }

  static std::string key(const Subject& subject) {
    return key_from(subject.workload, subject.data, subject.sample.value_or(""), value_text(option(subject)));
  }

  std::unordered_map<std::string, std::vector<std::int64_t>> shapes_;
};

inline std::vector<Study> studies_of(const Result& result) {
  const Grids grids(result);
  std::vector<Study> studies;
  Index index;
  std::size_t last = 0;
  const auto study_of = [&](const Subject& subject) -> Study& {
    if (!studies.empty() && *studies[last].subject == subject) return studies[last];
    const std::vector<std::int64_t> grid = grids(subject);
    Study study{.subject = &subject, .facets = facets_of(subject, grid), .voxels = grid.empty() ? 0.0 : 1.0};
    for (const std::int64_t size : grid) study.voxels *= static_cast<double>(size);
    std::vector<std::string> parts;
    for (const Facet& facet : study.facets) parts.push_back(key_from(facet.key, facet.value));
    std::ranges::sort(parts);
    last = index(fmt::format("{}", fmt::join(parts, "")));
    if (last == studies.size()) studies.push_back(std::move(study));
    return studies[last];
  };
  for (const Case& each : result.cases) study_of(each).cases.push_back(&each);
  for (const Recommendation& each : result.recommendations) study_of(each).advice = &each;
  for (const Verification& each : result.verifications) study_of(each).checks.push_back(&each);
  for (Study& study : studies) std::ranges::stable_sort(study.cases, {}, size_of);
  return studies;
}

/// A case in its study.
struct Point {
  const Study* study = nullptr;
  const Case* measured = nullptr;
};

inline std::vector<Point> points_of(const std::vector<Study>& studies) {
  std::vector<Point> points;
  for (const Study& study : studies) {
    for (const Case* each : study.cases) points.push_back({&study, each});
  }
  return points;
}

inline const Case* case_at(const Point* point) { return point != nullptr ? point->measured : nullptr; }

/// "64", or "64 × 4" where a step accumulates four batches.
inline std::string batch_text(const Case& measured) {
  const std::string batch = std::to_string(measured.batch);
  return measured.micro_batches == 1 ? batch : fmt::format("{} × {}", batch, measured.micro_batches);
}

}  // namespace headroom::report
