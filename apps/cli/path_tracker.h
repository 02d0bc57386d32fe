#pragma once

#include <dirent.h>

#include <filesystem>
#include <memory>
#include <string>
#include <utility>

namespace gnomon::cli {

/// Tracks the path of a file across renames of its parent directories, through a descriptor.
class PathTracker {
 public:
  explicit PathTracker(const std::filesystem::path& path)
      : path_(weakly_canonical(path)), directory_(opendir(path_.parent_path().c_str()), closedir) {}

  const std::filesystem::path& get_path() const { return path_; }

  /// Returns whether the file exists at a new path.
  bool update_path() {
    if (!directory_) return false;
    std::error_code error;
    const std::filesystem::path path =
        std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(dirfd(directory_.get())),
                                      error) /
        path_.filename();
    return !error && exists(path, error) && std::exchange(path_, path) != path;
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<DIR, int (*)(DIR*)> directory_;
};

}  // namespace gnomon::cli
