#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace gnomon::documents {

/// The directory that holds a project's collection. A traversal neither lists nor reports it.
inline constexpr std::string_view kProjectDirectoryName = ".gnomon";

/// The identity of a directory at the time it was listed.
struct SourceDirectory {
  std::filesystem::path canonical_path;
  dev_t device;
  ino_t inode;
};

struct SourceFile {
  std::filesystem::path path;
  size_t size = 0;
  /// Whether the caller named the file itself, rather than a directory above it.
  bool is_explicit = false;
  /// Changes whenever the content does, unless `is_recent`.
  std::string stat_signature = {};
  /// The directory in which the file was discovered. Null if `is_explicit`.
  std::shared_ptr<const SourceDirectory> parent = {};
  /// Whether another change may leave its timestamps equal even after `wait_for_stable_timestamps`.
  bool is_recent = false;
  /// Whether an error in it is reported and skipped even if `is_explicit`.
  bool skips_errors = false;
};

/// Returns "SIZE MTIME CTIME".
std::string format_stat_signature(const struct stat& status);

enum class SkipCause { kHidden, kIgnored, kSymlink, kExcluded, kRemoved };

struct SkippedEntry {
  std::string path;
  SkipCause cause;
};

struct Listing {
  /// Each file once: in argument order, and depth first by name within a directory.
  std::vector<SourceFile> files;
  /// A skipped directory is one entry. `ignored_count` includes those that the filter rejected.
  std::vector<SkippedEntry> skipped_entries;
  size_t hidden_count = 0;
  size_t ignored_count = 0;
  size_t symlink_count = 0;
  /// Traversed subdirectories.
  std::unordered_set<std::string> directories;
  /// Traversed subdirectories that are mount points, including bind mounts.
  std::vector<std::filesystem::path> mount_points;
  /// The files that the ignore rules depend on, besides each traversed directory's .gitignore.
  std::vector<std::filesystem::path> rule_files;
  /// The time since the epoch after which any change of a listed file changes its signature.
  std::chrono::nanoseconds stable_time = {};
};

struct TraversalOptions {
  /// Optional. A regular file, explicit or discovered, for which it returns true is not listed. It
  /// and `filter` are called on several threads.
  std::function<bool(const std::filesystem::path&)> is_excluded = {};
  /// Called for a file or subdirectory that exists but cannot be examined, and for any directory,
  /// even one in `paths`, whose ignore rules cannot be read. Nothing under that path is listed.
  std::function<void(const std::filesystem::path&, const std::exception&)> on_error = {};
  /// Optional. Returns the cause if a discovered file or directory is to be skipped.
  std::function<std::optional<SkipCause>(std::string_view path, bool is_directory)> filter = {};
  /// Optional, and called on several threads. A discovered file for which it returns true is not
  /// listed, at a fraction of the cost.
  std::function<bool(std::string_view path, const struct stat& status)> is_unchanged = {};
  /// Passes an element of `paths` that cannot be opened to `on_error`, and sets `skips_errors`.
  bool skips_argument_errors = false;
  size_t thread_count = 1;
  std::stop_token stop = {};
};

/// Whether a file system is mounted at `path`. Before Linux 5.8, a bind mount is not recognized.
/// A relative `path` starts at the descriptor `directory`.
bool is_mount_point(const std::filesystem::path& path, int directory = AT_FDCWD);

/// Lists `paths`, recursing into directories. Inside a directory, hidden entries, entries that git
/// ignores and symlinks are skipped. "-" is standard input. Throws FileError if an element of
/// `paths` is missing or is a directory that cannot be opened.
Listing list_files(std::span<const std::filesystem::path> paths, const TraversalOptions& options);

/// Sleeps until `listing.stable_time`, for at most about 50 ms. Content that is read afterwards
/// stays current as long as the file has its listed signature.
void wait_for_stable_timestamps(const Listing& listing);

}  // namespace gnomon::documents
