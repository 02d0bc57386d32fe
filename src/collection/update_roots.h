#pragma once

#include <exception>
#include <optional>
#include <span>

#include "collection/path_set.h"
#include "collection/sources.h"
#include "documents/traversal.h"

namespace gnomon::collection {

/// The paths of an `index` call. Unset selects the remembered sources.
using UpdatePaths = std::optional<std::span<const std::filesystem::path>>;

/// A path that cannot be listed. The stored files at or below it are retained.
struct ListingError {
  std::filesystem::path path;
  std::exception_ptr error;
};

/// The paths of one update, classified by whether they can be listed.
class UpdateRoots {
 public:
  /// Throws if one of `paths` is missing and is not a source, or is outside the project directory.
  UpdateRoots(const std::filesystem::path& database_path, const SourceTable& sources,
              UpdatePaths paths, bool allow_empty);

  /// These retain the files of a root that may be on an unmounted file system. They add an error to
  /// `errors` for a remembered source, and otherwise throw it.
  void check_missing_roots(const SourceTable& sources, const StoredFiles& stored_files,
                           std::vector<ListingError>& errors);
  void check_empty_roots(const SourceTable& sources, const StoredFiles& stored_files,
                         const documents::Listing& listing, const PathSet& nonempty_roots,
                         std::vector<ListingError>& errors) const;

  bool is_remembered;
  std::optional<std::filesystem::path> project_directory;
  /// The roots to list, in order.
  std::vector<std::filesystem::path> existing;
  /// After `check_missing_roots`, only those whose files are to be removed.
  std::vector<std::filesystem::path> missing;
  /// Remembered sources that are not read; see is_source_confirmed.
  PathSet unconfirmed;
  /// Every root, whether it exists or not.
  PathSet all;

 private:
  void add_argument(const SourceTable& sources, const std::filesystem::path& path);
  void add_source(const std::filesystem::path& path, const Source& source);
  /// Whether the root is inside another remembered source, which decides for both.
  bool is_nested_source(const std::filesystem::path& root) const;
  void reject_root(const std::filesystem::path& root, std::string_view state, size_t file_count,
                   const SourceTable& sources, std::vector<ListingError>& errors) const;

  std::filesystem::path database_path_;
  bool allow_empty_;
};

}  // namespace gnomon::collection
