#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace gnomon::documents {

/// The tracked paths of a work tree, read from the format in gitformat-index(5): versions 2 to 4,
/// split or sparse. Paths are relative to the work tree. Only a sparse directory entry ends in a
/// slash.
class GitIndex {
 public:
  struct Entry {
    std::string path;
    bool is_submodule = false;
    /// The skip-worktree bit, which a sparse checkout sets on the paths that it omits.
    bool is_skipped = false;
  };

  /// `hash_size` is the size in bytes of an object id. A missing index is an empty one. Throws
  /// FileError or FormatError.
  GitIndex(const std::filesystem::path& git_directory, size_t hash_size, bool ignore_case);

  /// Returns null if `path` is not tracked.
  const Entry* find_entry(std::string_view path) const;
  bool has_submodule(std::string_view path) const;
  bool has_entries_under(const std::string& directory) const;

 private:
  /// Returns the first entry not less than `path` if `path` is a prefix of it, and otherwise null.
  const Entry* find_by_prefix(std::string_view path) const;

  /// Sorted by path. Paths are lower-cased if `ignore_case_`.
  std::vector<Entry> entries_;
  bool ignore_case_ = false;
};

}  // namespace gnomon::documents
