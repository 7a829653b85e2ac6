// A file or a folder, on this machine or on S3. Names are relative to it; a file's own name is empty.
#pragma once

#include <headroom/data/images/file_filter.hpp>
#include <headroom/data/images/s3.hpp>

#include <arrow/filesystem/localfs.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/future.h>

namespace headroom::images {

struct ListedFile {
  std::string name;
  std::int64_t size = 0;
};

class Location {
 public:
  using Visit = std::function<void(const ListedFile&)>;

  Location(const Options& options, Traffic& traffic) : address_(options.address()), traffic_(traffic) {
    root_ = options.on_s3() ? address_.substr(s3_scheme.size()) : address_;
    at("", [&] {
      if (options.on_s3()) s3_.emplace(options);
      files_ = s3_ ? s3_client(*s3_, options, traffic) : std::make_shared<arrow::fs::LocalFileSystem>();
    });
  }

  [[nodiscard]] const std::optional<S3Access>& s3() const { return s3_; }
  [[nodiscard]] std::string address(std::string_view name = "") const { return joined(address_, name); }

  /// Runs `work`, and puts the object's address before the cause of a failure.
  template <class Work>
  std::invoke_result_t<Work> at(std::string_view name, const Work& work) const {
    try {
      return work();
    } catch (const std::exception& error) {
      if (std::string_view(error.what()).starts_with(address_)) throw InputError(error.what());  // named already
      throw input_error("{}: {}", address(name), s3_ ? s3_->explained(error.what()) : error.what());
    }
  }

  /// Visits every file beneath, in no order. Returns whether there is anything here, even an empty folder.
  bool list(const Visit& visit) const {
    return at("", [&] {
      auto found = files_->GetFileInfo(root_);
      // The refusal of a HEAD request gives no reason, and that of a listing does.
      if (found.status().message().ends_with("No response body.")) list_objects(visit);
      const arrow::fs::FileInfo top = check(std::move(found));
      if (top.IsFile()) visit({"", top.size()});
      if (top.IsDirectory()) s3_ ? list_objects(visit) : list_files("", visit);
      if (top.type() != arrow::fs::FileType::NotFound) return true;
      const std::string bucket = root_.substr(0, root_.find('/'));
      if (s3_ && !check(files_->GetFileInfo(bucket)).IsDirectory())
        throw input_error("there is no bucket \"{}\"", bucket);
      return false;
    });
  }

  void list_existing(const Visit& visit) const {
    if (!list(visit)) throw nothing_at(address_);
  }

  /// One request.
  [[nodiscard]] Buffer read(const ListedFile& listed, std::int64_t offset, std::int64_t length) const {
    return at(listed.name, [&] {
      arrow::fs::FileInfo info(joined(root_, listed.name), arrow::fs::FileType::File);
      info.set_size(listed.size);  // which saves asking for it
      const auto file = check(files_->OpenInputFile(info));
      Buffer bytes = check(arrow::AllocateBuffer(length, arrow::system_memory_pool()));
      ++traffic_.requests;
      const std::int64_t got = check(file->ReadAt(offset, length, bytes->mutable_data()));
      traffic_.bytes += got;
      if (got != length)
        throw input_error("it gave {} of {} bytes, so it has changed since it was listed", got, length);
      return bytes;
    });
  }

  /// A file appears whole or not at all.
  void write(const std::string& name, const std::function<void(std::shared_ptr<arrow::io::OutputStream>)>& fill) const {
    at(name, [&] {
      const std::filesystem::path path = joined(root_, name);
      const std::filesystem::path written =
          s3_ ? path : path.parent_path() / fmt::format(".{}.{}", path.filename().string(), getpid());
      if (!s3_) create_directories(path.parent_path());
      const auto stream = check(files_->OpenOutputStream(written));
      try {
        fill(stream);
        check(stream->Close());
      } catch (...) {
        (void)stream->Abort();
        if (!s3_) std::filesystem::remove(written);
        throw;
      }
      if (!s3_) std::filesystem::rename(written, path);
    });
  }

  void remove(const std::string& name) const {
    at(name, [&] { check(files_->DeleteFile(joined(root_, name))); });
  }

 private:
  static std::string joined(const std::string& root, std::string_view name) {
    return name.empty() ? root : fmt::format("{}/{}", root, name);
  }

  /// Page by page, since a whole listing would be many times the size of its names.
  void list_objects(const Visit& visit) const {
    arrow::fs::FileSelector everything;
    everything.base_dir = root_;
    everything.recursive = everything.allow_not_found = true;
    const auto next_page = files_->GetFileInfoGenerator(everything);
    for (arrow::fs::FileInfoVector page; !(page = check(next_page().MoveResult())).empty();) {
      for (const arrow::fs::FileInfo& info : page) {
        if (info.IsFile()) visit({info.path().substr(root_.size() + 1), info.size()});
      }
    }
  }

  /// Not Arrow's listing, which would pass over a broken link in silence, nor a recursive iterator, which would not
  /// name a folder that it may not enter. A hidden folder, such as .git, is one entry.
  void list_files(const std::string& folder, const Visit& visit) const {
    for (const auto& entry : std::filesystem::directory_iterator(joined(root_, folder))) {
      const std::string name = entry.path().string().substr(root_.size() + 1);
      if (concealed(name) || !entry.exists()) {
        visit({name, 0});
      } else if (entry.is_directory()) {
        list_files(name, visit);
      } else if (entry.is_regular_file()) {
        visit({name, static_cast<std::int64_t>(entry.file_size())});
      } else {
        throw input_error("{}: expected a file, saw a special one", address(name));
      }
    }
  }

  std::string address_, root_;
  Traffic& traffic_;
  std::optional<S3Access> s3_;
  std::shared_ptr<arrow::fs::FileSystem> files_;
};

}  // namespace headroom::images
