#include "documents/directory_scan.h"

#include <dirent.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <condition_variable>
#include <ctime>
#include <mutex>

#include "core/cancellation.h"
#include "core/parallel.h"
#include "documents/descriptor.h"
#include "documents/ignore_rules.h"

namespace gnomon::documents {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxScanThreadCount = 8;

std::chrono::nanoseconds to_duration(const timespec& time) {
  // The nanoseconds of a later time would overflow.
  constexpr time_t kMaxSeconds = 9'000'000'000;
  return std::chrono::seconds(std::clamp<time_t>(time.tv_sec, 0, kMaxSeconds)) +
         std::chrono::nanoseconds(time.tv_nsec);
}

std::vector<std::string> read_sorted_names(const Descriptor& directory, const fs::path& path) {
  std::vector<std::string> names;
  alignas(dirent64) char buffer[32 << 10];
  // readdir would need a descriptor of its own.
  while (const ssize_t size = syscall(SYS_getdents64, directory.get(), buffer, sizeof buffer)) {
    if (size < 0) throw_file_error("read", path);
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + offset);
      const std::string_view name = buffer + offset + offsetof(dirent64, d_name);
      if (name != "." && name != "..") names.emplace_back(name);
      offset += entry->d_reclen;
    }
  }
  std::ranges::sort(names);
  return names;
}

/// An open directory. Entries are accessed through `descriptor`, so a concurrent rename or symlink
/// swap cannot redirect the traversal.
struct OpenDirectory {
  OpenDirectory(const fs::path& path, fs::path canonical_path, Descriptor open_descriptor)
      : descriptor(std::move(open_descriptor)) {
    if (!descriptor.is_open()) throw_file_error("read", path);
    const struct stat status = descriptor.get_status(path);
    identity =
        std::make_shared<SourceDirectory>(std::move(canonical_path), status.st_dev, status.st_ino);
    names = read_sorted_names(descriptor, path);
  }

  Descriptor descriptor;
  std::shared_ptr<const SourceDirectory> identity;
  std::vector<std::string> names;
  IgnoreRules rules;
};

class TreeScanner {
 public:
  explicit TreeScanner(const TraversalOptions& options) : options_(options) {}

  void scan_tree(DirectoryScan& root) {
    std::error_code error;
    const fs::path canonical_path = fs::canonical(root.path, error);
    if (error) throw_file_error("read", root.path, error);
    const auto directory = std::make_shared<OpenDirectory>(
        root.path, canonical_path,
        Descriptor(AT_FDCWD, canonical_path.c_str(), O_RDONLY | O_DIRECTORY));
    try {
      directory->rules = IgnoreRules::load_root(directory->descriptor.get(), canonical_path);
    } catch (const Error&) {
      root.entries.emplace_back(ScanError{root.path, std::current_exception()});
      return;
    }
    scan_entries(directory, root, pending_tasks_);
    if (pending_tasks_.empty()) return;
    const size_t thread_count = std::min(options_.thread_count, kMaxScanThreadCount);
    parallel_for(thread_count, thread_count, [&](size_t, size_t) { run_tasks(); });
  }

 private:
  struct Task {
    std::shared_ptr<const OpenDirectory> parent;
    DirectoryScan* scan;
  };

  /// Tasks run last in, first out, so the number of open directories is bounded by the depth.
  void run_tasks() {
    std::unique_lock lock(mutex_);
    for (;;) {
      state_changed_.wait(
          lock, [&] { return !pending_tasks_.empty() || running_count_ == 0 || has_failed_; });
      if (pending_tasks_.empty() || has_failed_) return;
      Task task = std::move(pending_tasks_.back());
      pending_tasks_.pop_back();
      ++running_count_;
      lock.unlock();
      try {
        std::vector<Task> new_tasks;
        scan_subdirectory(std::move(task), new_tasks);
        lock.lock();
        std::ranges::move(new_tasks, std::back_inserter(pending_tasks_));
      } catch (...) {
        if (!lock) lock.lock();
        has_failed_ = true;
        state_changed_.notify_all();
        throw;
      }
      --running_count_;
      state_changed_.notify_all();
    }
  }

  void scan_subdirectory(Task&& task, std::vector<Task>& new_tasks) const {
    check_cancellation(options_.stop);
    const auto [parent, scan] = std::move(task);
    const fs::path name = scan->path.filename();
    std::shared_ptr<OpenDirectory> directory;
    try {
      // This also bounds the depth of the tree.
      if (scan->path.native().size() >= PATH_MAX)
        throw_file_error("read", scan->path, std::make_error_code(std::errc::filename_too_long));
      fs::path canonical_path = parent->identity->canonical_path / name;
      Descriptor descriptor(parent->descriptor.get(), name.c_str(),
                            O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
      directory = std::make_shared<OpenDirectory>(scan->path, std::move(canonical_path),
                                                  std::move(descriptor));
      const bool has_hidden_entries = std::ranges::any_of(
          directory->names, [](const std::string& entry) { return entry.starts_with('.'); });
      directory->rules = parent->rules.load_subdirectory(
          directory->descriptor.get(), directory->identity->canonical_path, has_hidden_entries);
    } catch (const Error&) {
      struct stat status{};
      if (fstatat(parent->descriptor.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ||
          errno != ENOENT)
        scan->entries.emplace_back(ScanError{scan->path, std::current_exception()});
      return;
    }
    scan->is_mount_point = is_mount_point(name, parent->descriptor.get());
    scan_entries(directory, *scan, new_tasks);
  }

  void scan_entries(const std::shared_ptr<const OpenDirectory>& directory, DirectoryScan& scan,
                    std::vector<Task>& new_tasks) const {
    scan.is_listed = true;
    scan.rule_files = directory->rules.input_files();
    const std::string prefix = scan.path / "";
    for (const std::string& name : directory->names) {
      if (name == kProjectDirectoryName) continue;
      std::string path = prefix + name;
      struct stat status{};
      if (name.starts_with('.')) {
        scan.entries.emplace_back(SkippedEntry{std::move(path), SkipCause::kHidden});
      } else if (!read_status(*directory, name, path, status, scan)) {
        continue;
      } else if (const auto cause = find_skip_cause(*directory, name, path, status.st_mode)) {
        scan.entries.emplace_back(SkippedEntry{std::move(path), *cause});
      } else if (S_ISREG(status.st_mode)) {
        if (options_.is_unchanged && options_.is_unchanged(path, status)) continue;
        fs::path file_path = std::move(path);
        if (options_.is_excluded && options_.is_excluded(file_path)) continue;
        scan.entries.emplace_back(
            make_scanned_file(std::move(file_path), status, directory->identity));
      } else if (S_ISDIR(status.st_mode)) {
        auto subdirectory = std::make_unique<DirectoryScan>(DirectoryScan{std::move(path)});
        new_tasks.push_back({directory, subdirectory.get()});
        scan.entries.emplace_back(std::move(subdirectory));
      }
    }
  }

  /// On failure, adds a ScanError to `scan` unless the entry was deleted.
  static bool read_status(const OpenDirectory& directory, const std::string& name,
                          const std::string& path, struct stat& status, DirectoryScan& scan) try {
    if (fstatat(directory.descriptor.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0)
      return true;
    if (errno != ENOENT) throw_file_error("read", path);
    return false;
  } catch (const FileError&) {
    scan.entries.emplace_back(ScanError{path, std::current_exception()});
    return false;
  }

  std::optional<SkipCause> find_skip_cause(const OpenDirectory& directory, std::string_view name,
                                           std::string_view path, mode_t mode) const {
    if (directory.rules.is_ignored(name, S_ISDIR(mode))) return SkipCause::kIgnored;
    if (S_ISLNK(mode)) return SkipCause::kSymlink;
    return options_.filter ? options_.filter(path, S_ISDIR(mode)) : std::nullopt;
  }

  const TraversalOptions& options_;
  std::mutex mutex_;
  std::condition_variable state_changed_;
  std::vector<Task> pending_tasks_;
  size_t running_count_ = 0;
  bool has_failed_ = false;
};

}  // namespace

std::chrono::nanoseconds read_timestamp_clock() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME_COARSE, &time);
  return to_duration(time);
}

ScannedFile make_scanned_file(fs::path path, const struct stat& status,
                              const std::shared_ptr<const SourceDirectory>& parent) {
  using std::chrono::milliseconds;
  // FAT has a resolution of 2 s, and exFAT of 10 ms. The others have that of the clock.
  const milliseconds resolution(status.st_ctim.tv_nsec == 0 ? 2000 : 10);
  constexpr milliseconds kMaxWait{50};
  const std::chrono::nanoseconds stable_time = to_duration(status.st_ctim) + resolution;
  const bool is_recent = stable_time > read_timestamp_clock() + kMaxWait;
  return {{std::move(path), static_cast<size_t>(status.st_size), !parent,
           format_stat_signature(status), parent, is_recent},
          status.st_dev,
          status.st_ino,
          is_recent ? std::chrono::nanoseconds() : stable_time};
}

DirectoryScan scan_directory_tree(const fs::path& path, const TraversalOptions& options) {
  DirectoryScan root{path};
  TreeScanner(options).scan_tree(root);
  return root;
}

}  // namespace gnomon::documents
