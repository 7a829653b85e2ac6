// Puts the published data set in a store. Each function first makes sure that all it finds there is its own work, and
// returns whether it had to write.
#pragma once

#include <headroom/data/images/lance_helper.hpp>
#include <headroom/data/images/noise.hpp>
#include <headroom/data/images/parquet_store.hpp>

#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

namespace headroom::images {

inline InputError not_ours(const std::string& address) {
  return input_error("{}: `runner data` did not write this, and leaves the store as it is; choose another path",
                     address);
}

inline std::vector<std::string> staged_columns(const Options& options) {
  return {options.image_columns().front(), options.label_column};
}

inline std::string recipe_text(const Options& options, const Recipe& recipe) {
  return fmt::format("{}: {} images of {} pixels in {}", signature, recipe.count, recipe.size,
                     fmt::join(staged_columns(options), ", "));
}

/// In order of name. Hidden files are never written over, so they stand in nobody's way.
inline std::vector<ListedFile> visible_files(const Location& location) {
  std::vector<ListedFile> files;
  location.list([&](const ListedFile& file) {
    if (!concealed(file.name)) files.push_back(file);
  });
  std::ranges::sort(files, {}, &ListedFile::name);
  return files;
}

inline bool stage_folder(const Options& options, const Recipe& recipe) {
  Traffic traffic;
  const Location location(options, traffic);
  const int threads = options.on_s3() ? options.readers.value_or(128) : detail::reader_threads();
  const std::vector<ListedFile> found = visible_files(location);
  const auto name_of = [&](std::int64_t row) {
    return fmt::format("{}/noise{}-{:07}.jpg", noise_label(recipe, row), recipe.size, row);
  };

  for (const ListedFile& file : found) {
    if (file.name.find("/noise") != 1) throw not_ours(location.address(file.name));
  }
  detail::parallel_for(std::ssize(found), threads, [&](std::int64_t i) {
    constexpr std::int64_t header = 128;
    const Buffer start = location.read(found[i], 0, std::min(found[i].size, header));
    if (std::string_view(*start).find(signature) == std::string_view::npos)
      throw not_ours(location.address(found[i].name));
  });

  std::vector<std::atomic<bool>> wanted(found.size());
  std::atomic<bool> changed = false;
  detail::parallel_for(recipe.count, threads, [&](std::int64_t row) {
    const std::string name = name_of(row);
    const auto there = std::ranges::lower_bound(found, name, {}, &ListedFile::name);
    const std::string image = noise_jpeg(recipe, row);
    if (there != found.end() && there->name == name) {
      wanted[there - found.begin()] = true;
      if (there->size == std::ssize(image)) return;
    }
    location.write(name, [&](const auto& stream) { check(stream->Write(image)); });
    changed = true;
  });
  detail::parallel_for(std::ssize(found), threads, [&](std::int64_t i) {
    if (wanted[i]) return;
    location.remove(found[i].name);
    changed = true;
  });
  return changed;
}

inline void write_parquet(const std::shared_ptr<arrow::io::OutputStream>& stream, const Options& options,
                          const Recipe& recipe) {
  using namespace parquet;
  const std::vector<std::string> names = staged_columns(options);
  const auto fields =
      schema::GroupNode::Make("schema", Repetition::REQUIRED,
                              {schema::PrimitiveNode::Make(names[0], Repetition::REQUIRED, Type::BYTE_ARRAY),
                               schema::PrimitiveNode::Make(names[1], Repetition::REQUIRED, Type::INT32)});
  // No writer copies `created_by` from a file that it has read, as pyarrow does other metadata.
  const auto properties = WriterProperties::Builder()
                              .created_by(recipe_text(options, recipe))
                              ->disable_dictionary()
                              ->disable_statistics()
                              ->write_batch_size(32)
                              ->build();
  const auto writer = ParquetFileWriter::Open(stream, std::static_pointer_cast<schema::GroupNode>(fields), properties);
  for_noise_groups(recipe, [&](const auto& images, const auto& labels) {
    const std::vector<ByteArray> values(images.begin(), images.end());
    RowGroupWriter* group = writer->AppendRowGroup();
    static_cast<ByteArrayWriter*>(group->NextColumn())->WriteBatch(std::ssize(values), nullptr, nullptr, values.data());
    static_cast<Int32Writer*>(group->NextColumn())->WriteBatch(std::ssize(labels), nullptr, nullptr, labels.data());
  });
  writer->Close();
}

/// A path that is not named as a Parquet file is a folder to put one in.
inline bool stage_parquet(const Options& options, const Recipe& recipe) {
  Traffic traffic;
  const Location location(options, traffic);
  const std::string ours =
      FileFilter(parquet_endings()).takes(std::filesystem::path(options.address()).filename().string())
          ? ""
          : "noise.parquet";
  for (const ListedFile& file : visible_files(location)) {
    std::shared_ptr<parquet::FileMetaData> footer;
    try {
      if (file.name == ours) footer = ParquetStore::footer_of(location, file);
    } catch (const parquet::ParquetException&) {  // NOLINT(bugprone-empty-catch): then it is not ours
    }
    if (!footer || !footer->created_by().starts_with(signature)) throw not_ours(location.address(file.name));
    if (footer->created_by() == recipe_text(options, recipe) && footer->num_rows() == recipe.count) return false;
  }
  location.write(ours, [&](const auto& stream) { write_parquet(stream, options, recipe); });
  return true;
}

inline bool stage_lance(const Options& options, const Recipe& recipe) {
  Traffic traffic;
  std::optional<Location> location;
  if (!options.enterprise()) location.emplace(options, traffic);
  const std::string address = options.address();
  const auto found = location ? visible_files(*location) : std::vector<ListedFile>{};
  if (!found.empty() && std::ranges::none_of(found, is_lance_version)) throw not_ours(address);

  const LanceHelper helper(options, location ? location->s3() : std::nullopt, 1);
  const Json table = location && found.empty() ? Json{{"there", false}} : helper.ask(0, {{"do", "inspect"}}).header;
  const std::string text = recipe_text(options, recipe);
  if (table["there"]) {
    // A table that has gained or lost rows or columns since is somebody's work.
    const std::string its = table["recipe"];
    std::int64_t count = 0;
    if (its.starts_with(signature)) count = std::strtoll(its.c_str() + signature.size() + 1, nullptr, 10);
    const bool as_left =
        options.enterprise() ? table["count"] <= count : table["count"] == count;  // it takes rows in parts
    if (count == 0 || !as_left || table["columns"].size() != 2) throw not_ours(address);
    if (its == text && table["count"] == recipe.count) return false;
  }
  helper.ask(0, {{"do", "write"}, {"recipe", text}, {"columns", staged_columns(options)}, {"replace", table["there"]}});
  for_noise_groups(recipe, [&](const auto& images, const auto& labels) {
    std::vector<std::size_t> sizes;
    std::string payload;
    for (const std::string& image : images) {
      sizes.push_back(image.size());
      payload += image;
    }
    helper.ask(0, {{"sizes", sizes}, {"labels", labels}}, payload);
  });
  helper.ask(0, {{"sizes", Json::array()}});
  return true;
}

}  // namespace headroom::images
