#pragma once

#include <chrono>
#include <memory>
#include <variant>

#include "documents/traversal.h"

namespace gnomon::documents {

struct ScannedFile {
  SourceFile source;
  dev_t device;
  ino_t inode;
  /// As in Listing.
  std::chrono::nanoseconds stable_time;
};

struct ScanError {
  std::filesystem::path path;
  std::exception_ptr error;
};

/// The entries of one directory, and recursively those of its subdirectories.
struct DirectoryScan {
  using Entry = std::variant<ScannedFile, SkippedEntry, ScanError, std::unique_ptr<DirectoryScan>>;

  std::filesystem::path path;
  /// False for a directory that was deleted, or whose only entry is its own ScanError.
  bool is_listed = false;
  bool is_mount_point = false;
  std::vector<std::filesystem::path> rule_files = {};
  /// Sorted by name.
  std::vector<Entry> entries = {};
};

/// `parent` is null for an explicit file.
ScannedFile make_scanned_file(std::filesystem::path path, const struct stat& status,
                              const std::shared_ptr<const SourceDirectory>& parent);

/// Scans the tree at `path` on `options.thread_count` threads. Throws FileError if `path` itself
/// cannot be opened. Never calls `options.on_error`.
DirectoryScan scan_directory_tree(const std::filesystem::path& path,
                                  const TraversalOptions& options);

/// Returns the time since the epoch by the clock that the kernel uses for file timestamps.
std::chrono::nanoseconds read_timestamp_clock();

}  // namespace gnomon::documents
