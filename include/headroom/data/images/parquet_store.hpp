// One Parquet file or a folder of them. Rows are read a page at a time, so a row group may be of any size.
#pragma once

#include <headroom/data/images/ranged_file.hpp>
#include <headroom/data/parallel_for.hpp>

#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

namespace headroom::images {

inline std::vector<std::string_view> parquet_endings() { return {".parquet", ".parq", ".pq"}; }

class ParquetStore final : public Store {
 public:
  explicit ParquetStore(const Options& options)
      : location_(options, traffic), readers_(options.readers.value_or(options.on_s3() ? 16 : 4)) {
    FileFilter filter(parquet_endings());
    location_.list_existing([&](const std::string& name, std::int64_t size) {
      if (name.empty() || filter.takes(name)) files_.push_back({name, size});
    });
    filter.add_note(notes, "a Parquet file");
    std::ranges::sort(files_, {}, &File::name);
    detail::parallel_for(std::ssize(files_), options.on_s3() ? 64 : 1, [&](std::int64_t index) {
      location_.at(files_[index].name, [&] { read_footer(files_[index], options); });
    });
    for (const File& file : files_) {
      for (int index = 0; index < file.footer->num_row_groups(); ++index) {
        const std::int64_t rows = file.footer->RowGroup(index)->num_rows();
        if (rows > 0) groups_.push_back({&file, index, count_, count_ + rows, first_of_file(file)});
        count_ += std::max<std::int64_t>(rows, 0);
      }
    }
    if (count_ == 0)
      throw input_error("{}: it holds no {}", location_.address(), files_.empty() ? ".parquet file" : "rows");
  }

  [[nodiscard]] std::int64_t count() const override { return count_; }
  [[nodiscard]] int readers() const override { return readers_; }

  [[nodiscard]] bool joins(const Rows& rows, std::int64_t row) const override {
    return row == rows.back() + 1 && row < group_of(rows.front()).end;
  }

  [[nodiscard]] std::string name_of(std::int64_t row) const override {
    const Group& group = group_of(row);
    return fmt::format("{}, row {}", location_.address(group.file->name), row - group.first_of_file);
  }

  void read(const Rows& rows, const Emit& emit) override {
    const Group& group = group_of(rows.front());
    location_.at(group.file->name, [&] { read(group, rows, emit); });
  }

  static std::shared_ptr<parquet::FileMetaData> footer_of(const Location& location, const std::string& name,
                                                          std::int64_t size) {
    return parquet::ReadMetaData(std::make_shared<RangedFile>(location, name, size));
  }

 private:
  struct File {
    std::string name;
    std::int64_t size;
    std::shared_ptr<parquet::FileMetaData> footer{};
    int images = 0, labels = 0;  // columns
  };

  struct Group {
    const File* file;
    int index;
    std::int64_t first, end, first_of_file;  // rows of the store
  };

  [[nodiscard]] std::int64_t first_of_file(const File& file) const {
    return !groups_.empty() && groups_.back().file == &file ? groups_.back().first_of_file : count_;
  }

  [[nodiscard]] const Group& group_of(std::int64_t row) const {
    return *std::ranges::upper_bound(groups_, row, {}, &Group::end);
  }

  void read_footer(File& file, const Options& options) const {
    file.footer = footer_of(location_, file.name, file.size);
    const parquet::SchemaDescriptor& schema = *file.footer->schema();
    file.images = find_column(schema, "image_column", options.image_columns(), "bytes", {parquet::Type::BYTE_ARRAY});
    file.labels = find_column(schema, "label_column", {options.label_column}, "integers",
                              {parquet::Type::INT32, parquet::Type::INT64});
  }

  /// Hugging Face's images are structs, of which `bytes` is the image.
  static int find_column(const parquet::SchemaDescriptor& schema, std::string_view key,
                         const std::vector<std::string>& names, std::string_view wanted,
                         const std::vector<parquet::Type::type>& types) {
    for (const std::string& name : names) {
      const int index = std::max(schema.ColumnIndex(name), schema.ColumnIndex(name + ".bytes"));
      if (index < 0) continue;
      const parquet::ColumnDescriptor& column = *schema.Column(index);
      const parquet::LogicalType& meaning = *column.logical_type();
      if (std::ranges::count(types, column.physical_type()) > 0 && column.max_repetition_level() == 0 &&
          (meaning.is_none() || meaning.is_int())) {
        return index;
      }
      throw input_error("expected the column \"{}\" to hold {}, saw {}", name, wanted,
                        meaning.is_none() ? parquet::TypeToString(column.physical_type()) : meaning.ToString());
    }
    std::vector<std::string> present(schema.num_columns());
    for (int i = 0; i < schema.num_columns(); ++i) present[i] = schema.Column(i)->path()->ToDotString();
    throw input_error("no column \"{}\"; set {} to one of {}", fmt::join(names, "\" or \""), key,
                      fmt::join(present, ", "));
  }

  template <class Type>
  typename Type::c_type next_value(parquet::ColumnReader& column, std::int64_t row, std::int64_t skip) const {
    auto& typed = static_cast<parquet::TypedColumnReader<Type>&>(column);
    typename Type::c_type value{};
    std::int16_t level = 0;
    std::int64_t present = 0;
    if (typed.Skip(skip) != skip || typed.ReadBatch(1, &level, nullptr, &value, &present) != 1 || present != 1) {
      throw input_error("{}: {} has no value", name_of(row), column.descr()->path()->ToDotString());
    }
    return value;
  }

  void read(const Group& group, const Rows& rows, const Emit& emit) const {
    const File& file = *group.file;
    const auto source = std::make_shared<RangedFile>(location_, file.name, file.size);
    for (const int column : {file.labels, file.images}) {
      const auto chunk = file.footer->RowGroup(group.index)->ColumnChunk(column);
      const std::int64_t dictionary = chunk->has_dictionary_page() ? chunk->dictionary_page_offset() : 0;
      const std::int64_t first =
          dictionary > 0 ? std::min(dictionary, chunk->data_page_offset()) : chunk->data_page_offset();
      source->announce(first, first + chunk->total_compressed_size());
    }
    parquet::ReaderProperties properties(arrow::system_memory_pool());
    properties.enable_buffered_stream();
    properties.set_page_checksum_verification(true);
    const auto reader = parquet::ParquetFileReader::Open(source, properties, file.footer);
    const auto columns = reader->RowGroup(group.index);
    const auto images = columns->Column(file.images), labels = columns->Column(file.labels);
    for (const std::int64_t row : rows) {
      const std::int64_t skip = row == rows.front() ? row - group.first : 0;
      const std::int64_t label = labels->type() == parquet::Type::INT32
                                     ? next_value<parquet::Int32Type>(*labels, row, skip)
                                     : next_value<parquet::Int64Type>(*labels, row, skip);
      const parquet::ByteArray image = next_value<parquet::ByteArrayType>(*images, row, skip);
      const auto bytes = std::make_shared<std::vector<std::uint8_t>>(image.ptr, image.ptr + image.len);
      emit({bytes, *bytes, label, row});
    }
  }

  Location location_;
  int readers_;
  std::vector<File> files_;
  std::vector<Group> groups_;
  std::int64_t count_ = 0;
};

}  // namespace headroom::images
