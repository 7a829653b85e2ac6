// A file or an object for each image, in a folder for each class. Classes and order are those of torchvision's
// ImageFolder.
#pragma once

#include <headroom/data/images/location.hpp>

namespace headroom::images {

class FolderStore final : public Store {
 public:
  explicit FolderStore(const Options& options)
      : location_(options, traffic), readers_(options.readers.value_or(options.on_s3() ? 256 : 8)) {
    FileFilter filter({".jpg", ".jpeg", ".png"});
    location_.list_existing([&](const ListedFile& listed) {
      const auto& [name, size] = listed;
      if (name.empty()) throw InputError("expected a folder of images, saw a file");
      if (!filter.takes(name)) return;
      if (size > largest_file) throw input_error("{}: an image is at most 1 GiB", location_.address(name));
      files_.push_back({names_.size(), static_cast<std::int32_t>(size)});
      names_.append(name).push_back('\0');
    });
    if (files_.empty()) throw input_error("{}: it holds no .jpg, .jpeg or .png file", location_.address());
    std::ranges::sort(files_, {}, [&](const File& file) { return sort_key(name(file)); });
    assign_labels(filter);
    filter.add_note(notes, "an image in a class's folder");
  }

  [[nodiscard]] std::int64_t count() const override { return std::ssize(files_); }
  [[nodiscard]] int readers() const override { return readers_; }
  [[nodiscard]] bool joins(const Rows& /*rows*/, std::int64_t /*row*/) const override { return false; }
  [[nodiscard]] std::string name_of(std::int64_t row) const override { return location_.address(name(files_[row])); }

  void read(const Rows& rows, const Emit& emit) override {
    for (const std::int64_t row : rows) {
      const File& file = files_[row];
      const Buffer bytes = location_.read({std::string(name(file)), file.size}, 0, file.size);
      emit({bytes, bytes_of(bytes), file.label, row});
    }
  }

 private:
  static constexpr std::int64_t largest_file = 1 * GiB;

  /// Small, since there may be millions.
  struct File {
    std::size_t name;
    std::int32_t size, label = 0;
  };

  [[nodiscard]] std::string_view name(const File& file) const { return names_.c_str() + file.name; }

  /// Empty for a file at the top.
  static std::string_view class_of(std::string_view name) {
    return name.substr(0, name.find('/') == std::string_view::npos ? 0 : name.find('/'));
  }

  static std::array<std::string_view, 3> sort_key(std::string_view name) {
    return {class_of(name), name.substr(0, class_of(name).empty() ? 0 : name.rfind('/')), name};
  }

  void assign_labels(FileFilter& filter) {
    const auto classed = std::ranges::find_if(files_, [&](const File& file) { return !class_of(name(file)).empty(); });
    if (classed == files_.end()) return notes.push_back("The images are in no class folders, so every label is 0.");
    std::for_each(files_.begin(), classed, [&](const File& file) { filter.leave_out(name(file)); });
    files_.erase(files_.begin(), classed);
    for (std::size_t i = 1; i < files_.size(); ++i) {
      files_[i].label = files_[i - 1].label + (class_of(name(files_[i])) == class_of(name(files_[i - 1])) ? 0 : 1);
    }
  }

  Location location_;
  int readers_;
  std::string names_;
  std::vector<File> files_;
};

}  // namespace headroom::images
