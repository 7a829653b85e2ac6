// An experiment file as a list of jobs: its workloads, times its axes.
#pragma once

#include <headroom/config/job_reader.hpp>
#include <headroom/config/roots.hpp>
#include <headroom/config/toml_file.hpp>
#include <headroom/result/conditions.hpp>

#include <set>

namespace headroom {

struct Plan {
  Json experiment = Json::object();  // the file with every default filled in, and no secret
  std::vector<Job> jobs{};
  std::vector<std::string> notes{};
};

inline constexpr std::size_t case_limit = 100'000;
inline constexpr std::int64_t plan_text_limit = 32 * MiB;

namespace detail {

inline int list_depth(const Json& value) {
  return !value.is_array() ? 0 : 1 + (value.empty() ? 0 : list_depth(value[0]));
}

class Planner {
 public:
  Planner(const Vocabulary& vocabulary, std::string source) : vocabulary_(vocabulary), source_(std::move(source)) {}

  /// Adds the workload's jobs, and returns its description.
  Json add_workload(const Layer& layer) {
    if (layer.data.empty()) return add(layer.entries, {});
    Json described, data = Json::array();
    for (const Entries& table : layer.data) {
      Entries entries = layer.entries;
      for (const auto& [key, entry] : table) {
        const auto takes_it = [&, &key = key](const Entries& each) { return takes(each, key); };
        if (!entry.shared || takes_it(table) || std::ranges::none_of(layer.data, takes_it)) entries.emplace(key, entry);
      }
      described = add(entries, keys_that_tell_apart(table, layer.data));
      data.push_back(described["data"]);
    }
    described["data"] = data;
    return described;
  }

  std::vector<Job> jobs;

 private:
  [[nodiscard]] bool takes(const Entries& data, const std::string& key) const {
    if (key == "data.name" || (data.contains("data.type") && data.at("data.type").value.is_array())) return true;
    return JobReader(data, vocabulary_, source_).schema("data").fields.contains(key.substr(key.find('.') + 1));
  }

  /// Two sources with one type and no name are told apart by their paths.
  static std::vector<std::string> keys_that_tell_apart(const Entries& table, const std::vector<Entries>& tables) {
    const auto label = [](const Entries& each) {
      return each.contains("data.name")   ? each.at("data.name").value
             : each.contains("data.type") ? each.at("data.type").value
                                          : Json();
    };
    if (std::ranges::count(tables, label(table), label) == 1) return {};
    return {"data.path"};
  }

  Json add(const Entries& entries, std::vector<std::string> axes) {
    std::optional<Json> described;
    expand(entries, axes, 1, described);
    for (const std::string& key : axes) {
      const std::size_t dot = key.find('.');
      if (!entries.contains(key)) continue;
      Json& slot = dot == std::string::npos ? (*described)[key] : (*described)[key.substr(0, dot)][key.substr(dot + 1)];
      slot = entries.at(key).value;
    }
    return *described;
  }

  /// `siblings` is how many points the axes fixed so far have, which refuses a huge product before it is walked.
  void expand(const Entries& entries, std::vector<std::string>& axes, std::size_t siblings,
              std::optional<Json>& described) {
    const JobReader reader(entries, vocabulary_, source_);
    // Types come first, since they decide which options are lists themselves.
    auto axis = std::ranges::find_if(
        entries, [](const auto& each) { return each.first.ends_with(".type") && each.second.value.is_array(); });
    if (axis == entries.end()) {
      axis = std::ranges::find_if(entries, [&](const auto& each) {
        return list_depth(each.second.value) > reader.shape(each.first).list_depth;
      });
    }
    if (axis == entries.end()) {
      if (!described) described = reader.described();
      for (Job& job : reader.jobs(axes)) add_job(std::move(job));
      return;
    }
    const auto& [key, entry] = *axis;
    if (entry.value.empty()) throw entry.error(key, "expected at least one value, saw []");
    if (std::ranges::find(axes, key) == axes.end()) axes.push_back(key);
    refuse_past_limit(siblings * entry.value.size());
    Entries point = entries;
    for (const Json& value : entry.value) {
      point.at(key).value = value;
      expand(point, axes, siblings * entry.value.size(), described);
    }
  }

  void add_job(Job job) {
    cases_ += job.sweep.contains("batch") ? job.sweep["batch"].size() : 1;
    if (cases_ > case_limit) {
      throw InputError(fmt::format("{}: the axes and batch sizes multiply to over {} cases", source_, case_limit));
    }
    text_bytes_ +=
        std::ssize(job.subject.workload) + std::ssize(json_text(job.model)) + std::ssize(json_text(job.data));
    if (text_bytes_ > plan_text_limit) {
      throw InputError(
          fmt::format("{}: the axes multiply its options to over {}", source_, Bytes{plan_text_limit}.text()));
    }
    jobs.push_back(std::move(job));
    refuse_past_limit(jobs.size());
  }

  void refuse_past_limit(std::size_t count) const {
    if (count > job_limit)
      throw InputError(fmt::format("{}: the axes multiply to over {} subjects", source_, job_limit));
  }

  const Vocabulary& vocabulary_;
  std::string source_;
  std::size_t cases_ = 0;
  std::int64_t text_bytes_ = 0;
};

}  // namespace detail

/// Throws InputError, naming the file, line and key, for anything that can be known to be wrong without running it.
/// `launched` is the number of ranks where the file gives none.
inline Plan read_plan(const std::filesystem::path& file, const std::vector<std::string>& assignments,
                      const Vocabulary& vocabulary, int launched = 1) {
  toml::table document = detail::parse_toml(file);
  const LayerReader reader{file.string(), file.parent_path()};
  std::vector<Layer> workloads;
  if (const toml::node* listed = document.get("workload")) {
    if (!listed->is_array_of_tables()) throw reader.entry(*listed).error("workload", "expected [[workload]] tables");
    for (const toml::node& each : *listed->as_array()) workloads.push_back(reader.read(*each.as_table()));
    document.erase("workload");
  }
  const bool single = workloads.empty();
  if (single) workloads.emplace_back();

  const Layer base = reader.read(document);
  detail::Planner planner(vocabulary, file.string());
  Json described = Json::array();
  std::vector<std::string> notes;
  for (const Layer& workload : workloads) {
    Layer layer = overridden(base, workload);
    // A change of type drops keys, which must not be those of another --set.
    for (const bool types : {true, false}) {
      for (const std::string& assignment : assignments) {
        const Layer set = layer_of_assignment(assignment);
        expect_known_roots(set.entries, layer.entries);
        const auto is_type = [](const auto& each) { return each.first.ends_with(".type"); };
        if (std::ranges::any_of(set.entries, is_type) == types) layer = overridden(layer, set);
      }
    }
    if (launched > 1) layer.entries.merge(layer_of_assignment(fmt::format("ranks={}", launched)).entries);
    for (std::string& note : apply_roots(layer)) add_note(notes, std::move(note));
    described.push_back(without_secrets(planner.add_workload(layer)));
  }
  if (planner.jobs.empty()) throw InputError(file.string() + R"(: mode = "load" needs [data] that is not synthetic)");
  return {single ? described[0] : Json{{"workload", described}}, std::move(planner.jobs), std::move(notes)};
}

/// Results are joined on subjects, so no two jobs may share one. Call it once devices are resolved.
inline void drop_repeated_jobs(std::vector<Job>& jobs) {
  std::map<std::string, std::string> seen;
  std::erase_if(jobs, [&](Job job) {
    const std::string where = std::exchange(job.where, "");
    job.device_where.clear();
    job.model_axes.clear();
    const std::string whole = json_text(encode(job));
    const auto [earlier, added] = seen.emplace(json_text(encode(job.subject)), whole);
    if (earlier->second != whole) {
      throw InputError(
          fmt::format("{}: two workloads called \"{}\" differ only in settings, so results could not tell them apart; "
                      "give each its own `name`",
                      where, job.subject.workload));
    }
    return !added;
  });
}

}  // namespace headroom
