// Checks the keys of one point of an experiment, fills in their defaults, and names the line of what is wrong.
#pragma once

#include <headroom/config/job.hpp>
#include <headroom/config/layer.hpp>
#include <headroom/config/secrets.hpp>

namespace headroom {

inline constexpr std::size_t job_limit = 10'000;

/// Reads entries in which no axis is left.
class JobReader {
 public:
  JobReader(const Entries& entries, const Vocabulary& vocabulary, std::string source)
      : entries_(entries), vocabulary_(vocabulary), source_(std::move(source)) {}

  /// The schema that `[table] type` selects.
  [[nodiscard]] const Schema& schema(std::string_view table) const {
    const auto& schemas = table == "model"   ? vocabulary_.models
                          : table == "sweep" ? vocabulary_.sweeps
                                             : vocabulary_.data;
    const std::string key = fmt::format("{}.type", table);
    std::vector<std::string_view> names;
    names.reserve(schemas.size());
    for (const Schema& each : schemas) names.push_back(each.type);
    const bool only_loads = table == "model" && same_name(json_text(value("mode")), json_text(encode(Mode::load)));
    if (table == "model" && !entries_.contains(key) && !only_loads) {
      throw located({key, fmt::format("missing; valid: {}", fmt::join(names, ", "))});
    }
    const Json type = value(key, only_loads ? no_model_type : detail::default_type(table));
    const Schema& chosen = schemas[at(key, [&] { return choose(names, type); })];
    if (chosen.missing) throw located({key, fmt::format("this build has no \"{}\": {}", chosen.type, *chosen.missing)});
    return chosen;
  }

  [[nodiscard]] FieldShape shape(const std::string& key) const {
    const std::size_t dot = key.find('.');
    const std::string table = key.substr(0, dot);
    if (dot == std::string::npos || key.ends_with(".type") || !typed(table)) return {};
    const auto& fields = schema(table).fields;
    const auto found = fields.find(key.substr(dot + 1));
    return found == fields.end() ? FieldShape{} : found->second;
  }

  /// As TOML would hold it with every default written out.
  [[nodiscard]] Json described() const {
    Json whole;
    whole["name"] = name("name", schema("model").type);
    whole["precision"] = precision();
    whole.update(encode(settings()));
    for (const char* table : {"model", "sweep", "data"}) {
      whole[table]["type"] = schema(table).type;
      whole[table].update(options(table));
    }
    for (const auto& [table, key] : {std::pair{"model", "weights"}, {"data", "name"}}) {
      if (const Json given = value(fmt::format("{}.{}", table, key)); !given.is_null()) whole[table][key] = given;
    }
    return whole;
  }

  /// One job for each sample. `axes` are the keys that vary across the workload.
  [[nodiscard]] std::vector<Job> jobs(const std::vector<std::string>& axes) const {
    // Member by member: GCC 12 destroys some twice when a braced initialiser throws.
    Job job;
    job.settings = settings();
    job.model = with_absolute_paths("model");
    job.data = with_absolute_paths("data");
    job.sweep = options("sweep");
    job.data_type = schema("data").type;
    job.sweep_type = schema("sweep").type;
    job.weights = weights();
    job.where = where("model.type");
    job.device_where = where("device");
    job.ranks_where = where("ranks");
    job.precision_where = where("precision");
    job.subject.model = schema("model").type;
    job.subject.workload = name("name", job.subject.model);
    job.subject.options = without_secrets(options("model"));
    job.subject.data = name("data.name", job.data_type);
    job.subject.precision = precision();
    job.subject.kernels = name_of(job.settings.kernels);
    job.subject.mode = name_of(job.settings.mode);
    job.subject.device = job.settings.device;
    job.subject.ranks = job.settings.ranks;
    if (job.weights) job.subject.options["weights"] = value("model.weights");
    const auto in_subject =
        std::to_array<std::string_view>({"name", "precision", "kernels", "mode", "device", "ranks"});
    for (const std::string& key : axes) {
      if (key.starts_with("model.") && key != "model.type") {
        job.model_axes += fmt::format(" {}={}", key.substr(key.find('.') + 1), json_text(without_secrets(value(key))));
      }
      if (key.starts_with("model.") || std::ranges::find(in_subject, key) != in_subject.end()) continue;
      if (entries_.contains(key)) job.subject.settings[key] = without_secrets(value(key));
    }

    const std::vector<Sample> samples = at("data", [&] { return schema("data").samples(job.data); });
    if (samples.size() > job_limit) {
      throw located({"data.samples", fmt::format("there are {}, and the limit is {}; list those to measure",
                                                 samples.size(), job_limit)});
    }
    job.data.erase("samples");  // each job has its own, and a copy of the list in each would be quadratic
    std::vector<Job> jobs;
    for (const Sample& sample : samples) {
      use_sample(jobs.emplace_back(job), sample);
      if (const auto& check = schema("model").check_job) at("", [&] { check(jobs.back()); });
    }
    at("", [&] { check_mode(job); });
    // Synthetic data is never loaded, and is often one of the sources of a file that `--set mode=load` is run on.
    if (job.settings.mode == Mode::load && job.data_type == detail::default_type("data")) jobs.clear();
    return jobs;
  }

 private:
  static bool typed(std::string_view table) { return table == "model" || table == "sweep" || table == "data"; }

  static void check_mode(const Job& job) {
    const Settings& settings = job.settings;
    if (settings.mode != Mode::load) {
      return expect(job.subject.model != no_model_type, "mode", R"("load", since there is no model)", settings.mode);
    }
    expect(!settings.verify, "verify", R"(false, since mode = "load" runs no model)", settings.verify);
    if (job.sweep_type == detail::default_type("sweep")) {
      throw FieldError("mode", R"("load" has no model whose memory could be searched, so it needs sweep.batch)");
    }
  }

  [[nodiscard]] Json value(const std::string& key, const Json& otherwise = {}) const {
    return entries_.contains(key) ? entries_.at(key).value : otherwise;
  }

  /// Where `key` was written, or else the nearest thing to it that was.
  [[nodiscard]] std::string where(const std::string& key) const {
    const std::size_t dot = key.find('.');
    const std::string written = key.substr(0, dot == std::string::npos ? dot : key.find('.', dot + 1));
    for (const std::string& near : {written, key.substr(0, dot), key.substr(0, dot) + ".type"}) {
      if (entries_.contains(near)) return entries_.at(near).where;
    }
    const auto after = entries_.lower_bound(key.substr(0, dot) + ".");
    return after != entries_.end() && after->first.starts_with(key.substr(0, dot) + ".") ? after->second.where
                                                                                         : source_;
  }

  [[nodiscard]] InputError located(const FieldError& error) const {
    return InputError(fmt::format("{}: {}", where(error.key), error.what()));
  }

  template <class Read>
  std::invoke_result_t<Read> at(std::string_view key, const Read& read) const {
    try {
      return read();
    } catch (const FieldError& error) {
      throw located(error.under(key));
    }
  }

  [[nodiscard]] std::string name(const std::string& key, const std::string& otherwise) const {
    return at(key, [&] { return decode<std::string>(value(key, otherwise)); });
  }

  [[nodiscard]] std::string precision() const {
    const auto& names = vocabulary_.precisions;
    return names[at("precision", [&] { return choose(names, value("precision", "f32")); })];
  }

  [[nodiscard]] Settings settings() const {
    static const Json known = [] {
      Json keys{{"name", nullptr}, {"precision", nullptr}};
      keys.update(encode(Settings{}));
      for (const char* table : {"model", "sweep", "data", "roots", "workload"}) keys[table] = nullptr;
      return keys;
    }();
    Json given = Json::object();
    for (const auto& [key, entry] : entries_) {
      const std::size_t dot = key.find('.');
      const std::string head = key.substr(0, dot);
      if (!known.contains(head)) throw entry.error(key, "unknown key; valid: " + keys_of(known));
      if (typed(head) || key == "name" || key == "precision") continue;
      (dot == std::string::npos ? given[key] : given[head][key.substr(dot + 1)]) = entry.value;
    }
    return at("", [&] { return decode<Settings>(given); });
  }

  static std::string keys_of(const Json& object) {
    std::vector<std::string> keys;
    for (const auto& item : object.items()) keys.push_back(item.key());
    return fmt::to_string(fmt::join(keys, ", "));
  }

  [[nodiscard]] Json options(const std::string& table) const {
    const Schema& chosen = schema(table);
    Json own{{"type", nullptr}};  // keys that every table of this kind takes
    if (table != "sweep") own[table == "model" ? "weights" : "name"] = nullptr;
    Json given = Json::object();
    for (const auto& [key, entry] : entries_) {
      if (!key.starts_with(table + ".")) continue;
      const std::string option = key.substr(table.size() + 1);
      if (own.contains(option)) continue;
      if (!chosen.fields.contains(option)) {
        own.update(chosen.defaults);
        throw entry.error(key, fmt::format("unknown key for {} \"{}\"; valid: {}", table, chosen.type, keys_of(own)));
      }
      const bool lone_item = chosen.fields.at(option).list_depth == 1 && !entry.value.is_array();
      given[option] = lone_item ? Json::array({entry.value}) : entry.value;
    }
    return at(table, [&] { return chosen.complete(given); });
  }

  [[nodiscard]] Path absolute(const std::string& key, const std::string& written) const {
    if (written.find("://") != std::string::npos) return {written};
    const char* home = std::getenv("HOME");
    if (written.starts_with("~/") && home != nullptr) return {home + written.substr(1)};
    const auto folder = entries_.contains(key) ? entries_.at(key).folder : std::filesystem::path(source_).parent_path();
    return {std::filesystem::current_path() / folder / written};
  }

  [[nodiscard]] Json with_absolute_paths(const std::string& table) const {
    Json complete = options(table);
    for (const auto& [option, shape] : schema(table).fields) {
      if (!shape.is_path || complete[option].is_null()) continue;
      complete[option] = absolute(fmt::format("{}.{}", table, option), complete[option].get<std::string>()).text();
    }
    return at(table, [&] { return schema(table).complete(complete); });  // a check may look for the file
  }

  [[nodiscard]] std::optional<Path> weights() const {
    if (!entries_.contains("model.weights")) return std::nullopt;
    Path file = absolute("model.weights", name("model.weights", ""));
    if (!std::filesystem::is_regular_file(file.value)) throw located({"model.weights", "no such file: " + file.text()});
    return file;
  }

  void use_sample(Job& job, const Sample& sample) const {
    job.sample = sample;
    job.subject.sample = sample.name;
    if (sample.input) job.subject.options.erase("grid");  // the file has the grid
    if (!sample.grid) return;
    if (!job.model.contains("grid")) {
      throw located({"data.samples", fmt::format("the model \"{}\" has no grid to set", job.subject.model)});
    }
    job.subject.options["grid"] = job.model["grid"] = encode(*sample.grid);
    try {
      (void)schema("model").complete(job.model);
    } catch (const FieldError& error) {
      throw located({"data.samples", fmt::format("{}: {}", sample.name.value_or(""), error.what())});
    }
  }

  const Entries& entries_;
  const Vocabulary& vocabulary_;
  std::string source_;
};

}  // namespace headroom
