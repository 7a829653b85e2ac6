// The folder that a run writes to. It never overwrites an earlier result, and two runs cannot share it.
#pragma once

#include <headroom/report/report.hpp>
#include <headroom/result/file.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <ctime>

namespace headroom {

inline std::string utc_now(const char* format = "%Y-%m-%dT%H:%M:%SZ") {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), format, gmtime_r(&now, &parts));
  return text.data();
}

class OutputFolder {
 public:
  /// Without a path, a new dated folder under results/. Only `resume` accepts a folder that holds a result.
  explicit OutputFolder(const std::optional<std::filesystem::path>& asked, bool resume = false) {
    try {
      path_ = asked ? *asked : new_dated_folder();
      std::filesystem::create_directories(path_);
    } catch (const std::filesystem::filesystem_error& error) {
      throw InputError(fmt::format("{}: cannot create the folder: {}", error.path1().string(), error.code().message()));
    }
    if (access(path_.c_str(), W_OK) != 0) throw InputError(fmt::format("{}: cannot be written to", path_.string()));
    lock_.descriptor = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(lock_.descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw InputError(fmt::format("{}: another run is writing to this folder", path_.string()));
    }
    remove_half_written_files();
    if (resume && std::filesystem::exists(result_file())) return;
    for (const char* name : file_names) {
      if (!std::filesystem::exists(path_ / name)) continue;
      throw InputError(
          fmt::format("{} is already there; choose another --out, or finish an interrupted run with --resume",
                      (path_ / name).string()));
    }
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path result_file() const { return path_ / "result.json"; }

  void save(const Result& result) const {
    text_ = {};
    save_progress(result);
  }

  /// For a result whose records have only been added to since it was last saved, but for its case `changed`.
  void save_progress(const Result& result, const Case* changed = nullptr) const {
    if (changed != nullptr) text_.forget(changed - result.cases.data());
    write_atomically(result_file(), text_.of(result));
  }

  void save_with_reports(const Result& result) const {
    save(result);
    write_atomically(path_ / "report.md", render_report(result, Format::md));
    write_atomically(path_ / "report.html", render_report(result, Format::html));
  }

 private:
  static constexpr std::array file_names{"result.json", "report.md", "report.html"};

  /// What `write_atomically` leaves when it is killed.
  void remove_half_written_files() const {
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(path_)) {
      const bool ours = std::ranges::count(file_names, file.stem().stem().string()) > 0;
      if (ours && file.extension() == ".tmp") std::filesystem::remove(file);
    }
  }

  static std::filesystem::path new_dated_folder() {
    const std::string stem = "results/" + utc_now("%Y-%m-%d_%H%M%S");
    std::string name = stem;
    for (int copy = 2; !std::filesystem::create_directories(name); ++copy) name = fmt::format("{}-{}", stem, copy);
    return name;
  }

  struct Lock {
    Lock() = default;
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { close(descriptor); }
    int descriptor = -1;
  };

  std::filesystem::path path_;
  Lock lock_;
  mutable ResultText text_;
};

}  // namespace headroom
