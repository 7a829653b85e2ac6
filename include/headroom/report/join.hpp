// Results lined up by what they measured.
#pragma once

#include <headroom/report/answer.hpp>
#include <headroom/report/conditions.hpp>
#include <headroom/report/pair.hpp>
#include <headroom/result/published.hpp>

#include <filesystem>
#include <unordered_set>

namespace headroom {

struct NamedResult {
  std::string source{};  // its file, or any name for it
  Result result{};
};

namespace report {

/// One subject, as each result measured it.
struct Match {
  std::vector<const Study*> studies{};           // of each result, or null
  std::vector<std::vector<const Case*>> rows{};  // for each batch, the case of each result, or null

  /// Whether a result had the base's input, as far as both know its size.
  [[nodiscard]] bool same_grid(std::size_t side) const {
    const Study *base = studies[0], *other = studies[side];
    if (base == nullptr || other == nullptr || base->voxels == 0 || other->voxels == 0) return true;
    return base->at("grid") == other->at("grid");
  }

  /// The values of `key`: more than one where the results differ in it.
  [[nodiscard]] std::string at(std::string_view key) const {
    std::vector<std::string_view> values;
    for (const Study* study : studies) {
      if (study == nullptr || study->at(key).empty() || std::ranges::count(values, study->at(key)) > 0) continue;
      values.push_back(study->at(key));
    }
    return fmt::format("{}", fmt::join(values, " / "));
  }
};

struct Difference {
  std::string key{}, was{}, is{}, where{};  // `where` is empty for the whole run
};

}  // namespace report

/// The first result is the base. Subjects join on workload, model, input, precision, mode and ranks, and on any other
/// key that is an axis in one of the results. A key that is no axis is a condition: it may differ, and is then named.
class Comparison {
 public:
  explicit Comparison(std::vector<NamedResult> results) : sides_(std::move(results)) {
    if (sides_.size() < 2) throw InputError("a comparison needs two results or more");
    for (const NamedResult& side : sides_) {
      studies_.push_back(report::studies_of(side.result));
      name_single_card(studies_.back());
      settings_.emplace_back(side.result.experiment);
      published_ = published_ || is_published(side.result);
    }
    name_sides();
    std::vector<Entry> entries;
    for (std::size_t side = 0; side < size(); ++side) {
      for (const report::Study& study : studies_[side]) entries.push_back({side, &study});
    }
    for (const auto& family : report::group_by(entries, [&](const Entry& each) { return family_of(*each.study); }))
      join(family);
    number_variants();
  }

  Comparison(const Comparison&) = delete;  // it points into itself
  Comparison& operator=(const Comparison&) = delete;

  [[nodiscard]] std::size_t size() const { return sides_.size(); }
  [[nodiscard]] const Result& result(std::size_t side) const { return sides_[side].result; }
  [[nodiscard]] const std::string& source(std::size_t side) const { return sides_[side].source; }
  /// Its device's name, made distinct.
  [[nodiscard]] const std::string& name(std::size_t side) const { return names_[side]; }
  [[nodiscard]] const std::vector<report::Study>& studies(std::size_t side) const { return studies_[side]; }
  [[nodiscard]] const std::vector<report::Match>& matches() const { return matches_; }

  [[nodiscard]] const report::Section& variants() const { return variants_; }

  [[nodiscard]] report::Axes axes() const {
    report::Axes axes(firsts());
    axes.batches = axes.batches || std::ranges::any_of(matches_, [](const auto& each) { return each.rows.size() > 1; });
    return axes;
  }

  /// The keys in which two joined studies differ, other than where they ran.
  static std::vector<std::string> differences(const report::Study& base, const report::Study& other) {
    std::vector<std::string> keys;
    report::for_differences(base.facets, other.facets, [&](const std::string& key) {
      const bool unknown = key == "grid" && (base.at(key).empty() || other.at(key).empty());
      if (!unknown && key != "device" && key != "workload" && key != "variant") keys.push_back(key);
    });
    return keys;
  }

  /// The keys of the experiments in which a result's study differs from the base's. Both must be there.
  [[nodiscard]] std::vector<report::Difference> setting_differences(const report::Match& match,
                                                                    std::size_t side) const {
    const report::Study &base = *match.studies[0], &other = *match.studies[side];
    const report::Facets &was = settings_[0].of(base), &is = settings_[side].of(other);
    const bool named = settings_[0].names(base) || settings_[side].names(other);
    std::vector<report::Difference> found;
    report::for_differences(was, is, [&](const std::string& key) {
      const auto has = [&](const report::Facets& facets) {
        return std::ranges::count(facets, key, &report::Facet::key) > 0;
      };
      // A key that one file lacks is of another version or type, and an axis has its value in the study.
      if (!has(was) || !has(is) || has(base.facets) || has(other.facets)) return;
      found.push_back(
          {key, report::value_of(was, key), report::value_of(is, key), named ? other.subject->workload : ""});
    });
    return found;
  }

 private:
  struct Entry {
    std::size_t side;
    const report::Study* study;
    std::string place{};
  };

  /// A study for each match.
  [[nodiscard]] std::vector<const report::Study*> firsts() const {
    std::vector<const report::Study*> studies;
    studies.reserve(matches_.size());
    for (const report::Match& match : matches_) studies.push_back(&report::first_in(match.studies));
    return studies;
  }

  void number_variants() {
    const std::vector<const report::Study*> shown = firsts();
    const std::unordered_set<const report::Study*> is_shown(shown.begin(), shown.end());
    std::vector<report::Study*> studies;
    for (std::vector<report::Study>& own : studies_) {
      std::ranges::copy_if(report::pointers_to(own), std::back_inserter(studies),
                           [&](auto* each) { return is_shown.contains(each); });
    }
    variants_ = report::number_variants(studies);
  }

  /// A card's number says nothing about another machine's.
  static void name_single_card(std::vector<report::Study>& studies) {
    report::Index cards;
    for (const report::Study& study : studies) {
      if (study.subject->device != "cpu") cards(study.subject->device);
    }
    for (report::Study& study : studies) {
      if (cards.keys.size() != 1 || study.subject->device == "cpu") continue;
      std::ranges::find(study.facets, "device", &report::Facet::key)->value = "cuda";
    }
  }

  void name_sides() {
    const auto short_source = [&](std::size_t side) {
      const std::filesystem::path file = source(side);
      const bool in_folder = file.filename() == "result.json" && file.has_parent_path();
      return (in_folder ? file.parent_path().filename() : file.stem()).string();
    };
    std::vector<std::string> devices;
    devices.reserve(size());
    for (const NamedResult& side : sides_) {
      devices.push_back(side.result.cases.empty() ? "no device" : report::some_of(report::devices_used(side.result)));
    }
    for (std::size_t side = 0; side < size(); ++side) {
      bool same_device = false, same_source = false;
      for (std::size_t other = 0; other < size(); ++other) {
        if (other == side || devices[other] != devices[side]) continue;
        same_device = true;
        same_source = same_source || short_source(other) == short_source(side);
      }
      const std::string tag = same_source ? fmt::format("#{}", side + 1) : short_source(side);
      names_.push_back(same_device ? fmt::format("{} ({})", devices[side], tag) : devices[side]);
    }
  }

  /// The published benchmark names no workload.
  [[nodiscard]] std::string family_of(const report::Study& study) const {
    const Subject& subject = *study.subject;
    return report::key_from(published_ ? "" : subject.workload, subject.model,
                            subject.sample.value_or(study.at("grid")), subject.precision, subject.mode,
                            study.at("ranks"));
  }

  void join(const std::vector<Entry>& family) {
    using namespace report;
    Keys axes;
    for (std::size_t side = 0; side < size(); ++side) {
      std::vector<const Study*> own;
      for (const Entry& entry : family) {
        if (entry.side == side) own.push_back(entry.study);
      }
      axes.merge(varying_keys(own));
    }
    std::vector<Entry> placed;
    Index places;
    for (Entry entry : family) {
      if (is_published(result(entry.side))) continue;
      for (const std::string& key : axes) entry.place += key_from(entry.study->at(key));
      places(entry.place);
      placed.push_back(std::move(entry));
    }
    // A published case is known only by its sample and precision, so it stands beside each of ours that has them.
    if (places.keys.empty()) places("");
    for (const Entry& entry : family) {
      if (!is_published(result(entry.side))) continue;
      for (const std::string& place : places.keys) placed.push_back({entry.side, entry.study, place});
    }
    for (const auto& row :
         align(pointers_to(std::as_const(placed)), size(), std::mem_fn(&Entry::place), std::mem_fn(&Entry::side))) {
      Match& match = matches_.emplace_back();
      for (const Entry* entry : row) match.studies.push_back(entry != nullptr ? entry->study : nullptr);
      match.rows = by_batch(match.studies);
    }
  }

  /// Merges the studies' cases, which are sorted. Where one repeats a case more often, the others' last stands again.
  static std::vector<std::vector<const Case*>> by_batch(const std::vector<const report::Study*>& studies) {
    std::vector<std::vector<const Case*>> rows;
    std::vector<std::size_t> taken(studies.size());
    while (true) {
      std::vector<const Case*> row(studies.size());
      const Case* least = nullptr;
      for (std::size_t side = 0; side < studies.size(); ++side) {
        if (studies[side] == nullptr || taken[side] == studies[side]->cases.size()) continue;
        row[side] = studies[side]->cases[taken[side]];
        if (least == nullptr || report::size_of(row[side]) < report::size_of(least)) least = row[side];
      }
      if (least == nullptr) return rows;
      for (std::size_t side = 0; side < studies.size(); ++side) {
        if (row[side] != nullptr && report::size_of(row[side]) != report::size_of(least)) row[side] = nullptr;
        if (row[side] != nullptr) {
          ++taken[side];
        } else if (taken[side] > 0 &&
                   report::size_of(studies[side]->cases[taken[side] - 1]) == report::size_of(least)) {
          row[side] = studies[side]->cases[taken[side] - 1];
        }
      }
      rows.push_back(std::move(row));
    }
  }

  std::vector<NamedResult> sides_;
  std::vector<std::string> names_;
  std::vector<std::vector<report::Study>> studies_;
  std::vector<report::WorkloadSettings> settings_;
  std::vector<report::Match> matches_;
  report::Section variants_;
  bool published_ = false;
};

}  // namespace headroom
