// What the reader of an experiment file needs to know of each table, without the types behind it.
#pragma once

#include <headroom/config/settings.hpp>

#include <functional>

namespace headroom {

struct FieldShape {
  int list_depth = 0;  // a list nested deeper than this is an axis
  bool is_path = false;
};

using Grid = std::array<std::int64_t, 3>;

/// One of the inputs that a data source offers, each of which is a subject of its own.
struct Sample {
  std::optional<std::string> name{};
  std::optional<Grid> grid{};  // replaces the model's
  std::optional<Path> input{}, target{};
  HEADROOM_FIELDS(name, grid, input, target)
};

struct Job;

struct Schema {
  std::string type;
  Json defaults = Json::object();
  std::map<std::string, FieldShape> fields{};
  /// Fills in the defaults, or throws FieldError.
  std::function<Json(const Json&)> complete{};
  /// For data sources. It runs before anything is measured, and no tensor op.
  std::function<std::vector<Sample>(const Json&)> samples{};
  /// For data that `runner data` can make, and so need not exist until it is measured. Throws InputError.
  std::function<void(const Json&)> expect_present{};
  /// For models. Throws FieldError for a setting that this one cannot honour, and amends what the result will say.
  std::function<void(Job&)> check_job{};
  /// For a part that this build lacks: how to get it.
  std::optional<std::string> missing{};
};

namespace detail {
inline std::string_view default_type(std::string_view table) {
  return table == "sweep" ? "bisect" : table == "data" ? "synthetic" : table == "optimizer" ? "adam" : "";
}

template <class T>
constexpr FieldShape shape_of() {
  if constexpr (Optional<T>) {
    return shape_of<typename T::value_type>();
  } else if constexpr (Vector<T> || Array<T>) {
    return {shape_of<typename T::value_type>().list_depth + 1};
  } else {
    return {0, std::same_as<T, Path>};
  }
}
}  // namespace detail

template <Record Options>
Schema schema_of(std::string_view type) {
  const Options defaults{};
  Schema schema{std::string(type), encode(defaults)};
  Options::fields(defaults,
                  [&]<class T>(const char* name, const T& /*value*/) { schema.fields[name] = detail::shape_of<T>(); });
  schema.complete = [](const Json& given) { return encode(decode<Options>(given)); };
  return schema;
}

/// Every name that an experiment file may use.
struct Vocabulary {
  std::vector<std::string> precisions;
  std::vector<Schema> models, sweeps, data;
};

}  // namespace headroom
