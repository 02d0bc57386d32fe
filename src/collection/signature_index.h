#pragma once

#include <sys/stat.h>

#include <atomic>
#include <vector>

#include "collection/path_set.h"
#include "collection/skip_table.h"
#include "collection/sources.h"

namespace gnomon::collection {

/// A hash of each stored file's path and signature. It lets a refresh drop an unchanged file during
/// the traversal, so that its plan holds little more than the changed ones. A file of records, a
/// hard link, a root and a file with a skip record never match, since the plan needs them even if
/// they are unchanged.
class SignatureIndex {
 public:
  SignatureIndex(Connection& connection, const PathSet& roots, const SkipRecords& skips);

  /// Returns whether the file is unchanged, and records that. Thread-safe.
  bool match_file(std::string_view path, const struct stat& status);

  /// Call these after the traversal. A matched file has exactly one document.
  StoredFiles read_unmatched_files(Connection& connection) const;
  size_t count_matched_files() const;
  /// Returns the outermost roots that contain a matched file.
  PathSet list_matched_roots() const;

 private:
  struct Entry {
    uint64_t hash;
    int64_t key;
    /// Points into the constructor's `roots`.
    std::string_view root;
  };

  /// Sorted by hash.
  std::vector<Entry> entries_;
  std::vector<std::atomic<bool>> is_matched_;
  std::vector<int64_t> unindexed_keys_;
};

}  // namespace gnomon::collection
