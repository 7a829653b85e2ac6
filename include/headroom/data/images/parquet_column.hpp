// One column of a Parquet row group, read from any row. pyarrow by default writes a million rows as one group, with no
// index of its pages, so their places are noted as they are first passed.
#pragma once

#include <headroom/data/images/ranged_file.hpp>

#include <arrow/io/buffered.h>
#include <parquet/column_reader.h>
#include <parquet/metadata.h>

#include <mutex>

namespace headroom::images {

/// Where the pages after a column's first start, as far as its readers have come.
class KnownPages {
 public:
  /// What to read for some rows: from `first_row`, which is at `first`, to `end`. Offsets not yet known are empty.
  struct Stretch {
    std::int64_t first_row = 0;
    std::optional<std::int64_t> second_page{}, first{}, end{};
  };

  void add(std::int64_t row, std::int64_t offset) {
    const std::lock_guard lock(mutex_);
    offsets_.emplace(row, offset);
  }

  [[nodiscard]] Stretch around(std::int64_t first_row, std::int64_t last_row) {
    const std::lock_guard lock(mutex_);
    Stretch stretch;
    if (auto page = offsets_.upper_bound(first_row); page != offsets_.begin()) {
      --page;
      stretch = {page->first, offsets_.begin()->second, page->second};
    }
    if (const auto page = offsets_.upper_bound(last_row); page != offsets_.end()) stretch.end = page->second;
    return stretch;
  }

  /// Held while looking for a row beyond the known pages, or each reader would pass over the same ones.
  [[nodiscard]] std::unique_lock<std::mutex> turn_to_find(std::int64_t row) {
    return around(row, row).end ? std::unique_lock<std::mutex>() : std::unique_lock(finding_);
  }

 private:
  std::mutex mutex_, finding_;
  std::map<std::int64_t, std::int64_t> offsets_;  // by first row
};

class ParquetColumn {
 public:
  /// Which column of which row group.
  struct Chunk {
    const ListedFile& file;
    const parquet::FileMetaData& footer;
    int group, column;
    KnownPages& pages;
  };

  /// For the group's rows from `first_row` to `last_row`. It starts fetching, and does not wait for that.
  ParquetColumn(const Location& location, const Chunk& chunk, std::int64_t first_row, std::int64_t last_row)
      : pages_(chunk.pages), turn_(pages_.turn_to_find(first_row)) {
    const auto metadata = chunk.footer.RowGroup(chunk.group)->ColumnChunk(chunk.column);
    if (metadata->crypto_metadata()) throw InputError("it is encrypted");
    const RangedFile::Range whole = range_of(*metadata, chunk.file.size);
    const KnownPages::Stretch stretch = pages_.around(first_row, last_row);
    row_ = page_end_ = stretch.first_row;
    // Some writers do not say where a dictionary ends, so it comes along with the page after it.
    drop_page_ = stretch.first && has_dictionary(*metadata);
    const RangedFile::Range head{whole.first, drop_page_ ? *stretch.second_page : whole.first};
    const RangedFile::Range body{stretch.first.value_or(whole.first), stretch.end.value_or(whole.end)};
    shift_ = body.first - (head.end - head.first);
    source_ = std::make_shared<RangedFile>(location, chunk.file, std::vector{head, body});
    open(*metadata, *chunk.footer.schema()->Column(chunk.column), chunk.footer.writer_version());
  }
  ParquetColumn(const ParquetColumn&) = delete;
  ParquetColumn& operator=(const ParquetColumn&) = delete;

  [[nodiscard]] const parquet::ColumnDescriptor& descriptor() const { return *reader_->descr(); }

  /// Empty for a null. Rows must rise from call to call, and bytes last until the next.
  template <class Type>
  std::optional<typename Type::c_type> value_at(std::int64_t row) {
    auto& reader = static_cast<parquet::TypedColumnReader<Type>&>(*reader_);
    for (turn_page(); row_ < row; turn_page()) advance(reader.Skip(std::min(row, page_end_) - row_));
    turn_ = {};
    typename Type::c_type value{};
    std::int16_t level = 0;
    std::int64_t present = 0;
    advance(reader.ReadBatch(1, &level, nullptr, &value, &present));
    return present == 1 ? std::optional(value) : std::nullopt;
  }

 private:
  static RangedFile::Range range_of(const parquet::ColumnChunkMetaData& chunk, std::int64_t file_size) {
    const std::int64_t dictionary = chunk.has_dictionary_page() ? chunk.dictionary_page_offset() : 0;
    const std::int64_t data = chunk.data_page_offset(), first = dictionary > 0 ? std::min(dictionary, data) : data;
    const std::int64_t length = chunk.total_compressed_size();
    if (first < 0 || length < 0 || length > file_size - first) throw InputError("damaged: a column lies outside it");
    return {first, first + length};
  }

  static bool has_dictionary(const parquet::ColumnChunkMetaData& chunk) {
    return std::ranges::any_of(chunk.encodings(), [](parquet::Encoding::type each) {
      return each == parquet::Encoding::PLAIN_DICTIONARY || each == parquet::Encoding::RLE_DICTIONARY;
    });
  }

  void open(const parquet::ColumnChunkMetaData& chunk, const parquet::ColumnDescriptor& column,
            const parquet::ApplicationVersion& writer) {
    arrow::MemoryPool* pool = arrow::system_memory_pool();
    parquet::ReaderProperties properties(pool);
    properties.set_page_checksum_verification(true);
    stream_ = check(
        arrow::io::BufferedInputStream::Create(properties.buffer_size(), pool, source_, check(source_->GetSize())));
    const bool flags_no_page = writer.VersionLt(parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION());
    auto pages =
        parquet::PageReader::Open(stream_, chunk.num_values(), chunk.compression(), properties, column, flags_no_page);
    pages->set_data_page_filter([this](const parquet::DataPageStats& page) {
      if (!drop_page_) page_end_ += page.num_values;
      return std::exchange(drop_page_, false);
    });
    reader_ = parquet::ColumnReader::Make(&column, std::move(pages), pool);
  }

  /// Once a page is loaded, the stream stands at the start of the next.
  void turn_page() {
    while (row_ == page_end_) {
      const std::int64_t before = offset();
      (void)reader_->HasNext();  // false for an empty page too
      if (offset() == before) throw cut_short();
      pages_.add(page_end_, offset());
    }
  }

  void advance(std::int64_t rows) {
    if (rows < 1) throw cut_short();
    row_ += rows;
  }

  [[nodiscard]] std::int64_t offset() const { return shift_ + check(source_->Tell()) - stream_->bytes_buffered(); }
  static InputError cut_short() { return InputError{"damaged: a column has fewer rows than its row group"}; }

  KnownPages& pages_;
  std::unique_lock<std::mutex> turn_;
  std::int64_t row_ = 0, page_end_ = 0;  // the next row, and the first that is not in the loaded page
  std::int64_t shift_ = 0;               // from a position in `source_` to an offset in the file
  bool drop_page_ = false;
  std::shared_ptr<RangedFile> source_;
  std::shared_ptr<arrow::io::BufferedInputStream> stream_;
  std::shared_ptr<parquet::ColumnReader> reader_;
};

}  // namespace headroom::images
