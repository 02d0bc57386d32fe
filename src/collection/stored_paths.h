#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "collection/value_range.h"
#include "core/paths.h"
#include "formats/sqlite.h"

namespace gnomon::collection {

/// Converts between absolute paths and their stored form. A path in the base directory is stored as
/// "./RELATIVE", so that the directory can be moved or copied as a whole. That is the project
/// directory of a project collection, and otherwise the collection's own.
class PathCodec {
 public:
  /// If any other collection's file has moved without the indexed files, relative paths keep
  /// referring to the directory that it recorded.
  explicit PathCodec(sqlite::Database& database);
  /// For a copy: while `database` is in the directory `location`, its relative paths refer to
  /// `base_directory`, even if `location` has files with the same names.
  static void pin_base_directory(sqlite::Database& database, const std::filesystem::path& location,
                                 const std::filesystem::path& base_directory);

  std::string encode(const std::filesystem::path& path) const;
  std::filesystem::path decode(std::string_view stored_path) const {
    return decode_string(stored_path);
  }
  /// Saves the cost of parsing the result as a path.
  std::string decode_string(std::string_view stored_path) const;
  /// Returns the stored forms of `path` and of all paths below it.
  std::vector<ValueRange> get_subtree_ranges(const std::filesystem::path& path) const;

  const std::filesystem::path& base_directory() const { return base_directory_; }

 private:
  std::filesystem::path base_directory_;
};

/// Returns `path` as an absolute path with the symbolic links among its directories resolved.
std::filesystem::path resolve_path(const std::filesystem::path& path);

}  // namespace gnomon::collection
