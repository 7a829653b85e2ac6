// One Parquet file or a folder of them. Rows are read a page at a time, so a row group may be of any size.
#pragma once

#include <headroom/data/images/parquet_column.hpp>
#include <headroom/data/parallel_for.hpp>

#include <parquet/file_reader.h>

#include <deque>

namespace headroom::images {

inline std::vector<std::string_view> parquet_endings() { return {".parquet", ".parq", ".pq"}; }

class ParquetStore final : public Store {
 public:
  explicit ParquetStore(const Options& options)
      : location_(options, traffic), readers_(options.readers.value_or(options.on_s3() ? 16 : 4)) {
    FileFilter filter(parquet_endings());
    location_.list_existing([&](const ListedFile& file) {
      if (file.name.empty() || filter.takes(file.name)) files_.push_back({file});
    });
    filter.add_note(notes, "a Parquet file");
    std::ranges::sort(files_, {}, &File::name);
    detail::parallel_for(std::ssize(files_), options.on_s3() ? 64 : 1, [&](std::int64_t index) {
      location_.at(files_[index].name, [&] { read_footer(files_[index], options); });
    });
    for (const File& file : files_) add_groups(file);
    if (count_ == 0)
      throw input_error("{}: it holds no {}", location_.address(), files_.empty() ? ".parquet file" : "rows");
  }

  [[nodiscard]] std::int64_t count() const override { return count_; }
  [[nodiscard]] int readers() const override { return readers_; }

  [[nodiscard]] bool joins(const Rows& rows, std::int64_t row) const override {
    return rows.size() < most_in_one_read && row == rows.back() + 1 && row < group_of(rows.front()).end;
  }

  [[nodiscard]] std::string name_of(std::int64_t row) const override {
    const Group& group = group_of(row);
    return fmt::format("{}, row {}", location_.address(group.file->name), row - group.first_of_file);
  }

  void read(const Rows& rows, const Emit& emit) override {
    const Group& group = group_of(rows.front());
    location_.at(group.file->name, [&] { read(group, rows, emit); });
  }

  static std::shared_ptr<parquet::FileMetaData> footer_of(const Location& location, const ListedFile& file) {
    return parquet::ReadMetaData(std::make_shared<RangedFile>(location, file));
  }

 private:
  static constexpr std::int64_t most_rows = std::int64_t{1} << 40;
  static constexpr std::size_t most_in_one_read = 1 << 16;

  struct File : ListedFile {
    std::shared_ptr<parquet::FileMetaData> footer{};
    int images = 0, labels = 0;  // columns
  };

  struct Group {
    const File* file = nullptr;
    int index = 0;
    std::int64_t first = 0, end = 0, first_of_file = 0;  // rows of the store
    mutable KnownPages image_pages, label_pages;
  };

  void add_groups(const File& file) {
    const std::int64_t first_of_file = count_;
    for (int index = 0; index < file.footer->num_row_groups(); ++index) {
      const std::int64_t rows = file.footer->RowGroup(index)->num_rows();
      if (rows < 0 || rows > most_rows - count_) {
        throw input_error("{}: a row group has {} rows, and a store at most {}", location_.address(file.name), rows,
                          most_rows);
      }
      Group& group = groups_.emplace_back();
      group.file = &file;
      group.index = index;
      group.first_of_file = first_of_file;
      group.first = count_;
      group.end = count_ += rows;
    }
  }

  [[nodiscard]] const Group& group_of(std::int64_t row) const {
    return *std::ranges::upper_bound(groups_, row, {}, &Group::end);
  }

  void read_footer(File& file, const Options& options) const {
    file.footer = footer_of(location_, file);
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
      const auto unsuitable = [&](std::string_view seen) {
        return input_error("expected the column \"{}\" to hold {}, saw {}", name, wanted, seen);
      };
      if (index < 0 && schema.group_node()->FieldIndex(name) >= 0) throw unsuitable("a list or a struct");
      if (index < 0) continue;
      const parquet::ColumnDescriptor& column = *schema.Column(index);
      const parquet::LogicalType& meaning = *column.logical_type();
      if (std::ranges::count(types, column.physical_type()) > 0 && column.max_repetition_level() == 0 &&
          (meaning.is_none() || meaning.is_int())) {
        return index;
      }
      throw unsuitable(meaning.is_none() ? parquet::TypeToString(column.physical_type()) : meaning.ToString());
    }
    std::vector<std::string> present(schema.num_columns());
    for (int i = 0; i < schema.num_columns(); ++i) present[i] = schema.Column(i)->path()->ToDotString();
    throw input_error("no column \"{}\"; set {} to one of {}", fmt::join(names, "\" or \""), key,
                      fmt::join(present, ", "));
  }

  template <class Type>
  typename Type::c_type value_at(ParquetColumn& column, const Group& group, std::int64_t row) const {
    if (const auto value = column.value_at<Type>(row - group.first)) return *value;
    throw input_error("{}: {} has no value", name_of(row), column.descriptor().path()->ToDotString());
  }

  void read(const Group& group, const Rows& rows, const Emit& emit) const {
    const File& file = *group.file;
    const auto open = [&](int column, KnownPages& pages) {
      return ParquetColumn(location_, {file, *file.footer, group.index, column, pages}, rows.front() - group.first,
                           rows.back() - group.first);
    };
    ParquetColumn labels = open(file.labels, group.label_pages), images = open(file.images, group.image_pages);
    for (const std::int64_t row : rows) {
      const std::int64_t label = labels.descriptor().physical_type() == parquet::Type::INT32
                                     ? value_at<parquet::Int32Type>(labels, group, row)
                                     : value_at<parquet::Int64Type>(labels, group, row);
      const parquet::ByteArray image = value_at<parquet::ByteArrayType>(images, group, row);
      const auto bytes = std::make_shared<std::vector<std::uint8_t>>(image.ptr, image.ptr + image.len);
      emit({bytes, *bytes, label, row});
    }
  }

  Location location_;
  int readers_;
  std::vector<File> files_;
  std::deque<Group> groups_;
  std::int64_t count_ = 0;
};

}  // namespace headroom::images
