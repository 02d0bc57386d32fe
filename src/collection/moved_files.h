#pragma once

#include "collection/sources.h"

namespace gnomon::collection {

struct MovedFiles {
  /// Files and directories that were moved into this run's roots.
  std::vector<std::filesystem::path> old_paths;
  /// The keys in `files` of the missing files under `old_paths`.
  std::vector<int64_t> file_keys;
};

/// Adds a document to `files.content_hash`, which does not depend on their order. Empty text has no
/// hash.
std::optional<int64_t> extend_content_hash(std::optional<int64_t> hash, std::string_view text);

/// Finds the stored files outside `roots` that were moved into `roots`. A missing path is not
/// sufficient, since its file system may be unmounted. It counts as moved if it is a source whose
/// directory is now a root, or if over half of its files have the content hash of a new file.
MovedFiles find_moved_files(Connection& connection, const SourceTable& sources,
                            std::span<const std::filesystem::path> roots);

/// Records the highest key in `files`. `find_moved_files` treats only higher keys as new files.
void mark_files_checked(Writer& writer);

}  // namespace gnomon::collection
