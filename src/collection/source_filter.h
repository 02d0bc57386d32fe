#pragma once

#include <map>
#include <optional>
#include <unordered_set>

#include "collection/sources.h"
#include "documents/path_globs.h"
#include "documents/traversal.h"

namespace gnomon::collection {

/// The entries that a traversal omits at the user's request: those that `remove_paths` has removed,
/// and those that the globs of the innermost source that has globs reject.
class SourceFilter {
 public:
  /// Applies the globs in `options` to the directories in `roots`. Throws InvalidArgument if a glob
  /// is invalid, or if every root is a file.
  SourceFilter(Connection& connection, const SourceTable& sources,
               std::span<const std::filesystem::path> roots, const UpdateOptions& options);

  /// For TraversalOptions::filter. Thread-safe.
  std::optional<documents::SkipCause> find_skip_cause(std::string_view path,
                                                      bool is_directory) const;
  /// Whether `source` is inside a root whose globs this call changes, and the new globs reject it.
  bool rejects_source(const std::filesystem::path& source) const;
  /// Stores the new globs, and ends the removal of the roots. Call it once their rows exist.
  void write_changes(Connection& connection) const;

 private:
  void set_root_globs(const std::filesystem::path& root, const std::string& serialized);
  bool is_rejected_by_globs(std::string_view path, bool is_directory) const;

  PathCodec codec_;
  std::vector<std::filesystem::path> roots_;
  std::map<std::string, documents::PathGlobs, std::less<>> globs_by_source_;
  /// The new values of `sources.globs`, by path.
  std::map<std::string, std::optional<std::string>> changed_globs_;
  std::unordered_set<int64_t> removed_hashes_;
};

/// Returns the `path_hash` of `path` in the tables `removed_paths` and `removed_records`.
int64_t hash_removed_path(const PathCodec& codec, std::string_view path);
/// Returns the `record_hash` in `removed_records`. `id` is empty if it is derived from the line.
int64_t hash_removed_record(std::string_view id, std::string_view text);

}  // namespace gnomon::collection
