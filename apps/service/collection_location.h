#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace gnomon::service {

struct CollectionLocation {
  std::filesystem::path path;
  /// The parent of .gnomon, if the collection was found through a directory.
  std::optional<std::filesystem::path> project_directory = {};
};

/// `argument` is a collection file, or a directory at or below a project's root. An empty one is
/// the current directory. Throws InvalidArgument if a directory belongs to no project.
CollectionLocation locate_collection(const std::filesystem::path& argument);

/// For a command that exposes the whole collection. It also rejects a subdirectory as `argument`,
/// which would suggest that the rest of its project stays private.
CollectionLocation locate_whole_collection(const std::filesystem::path& argument);

/// Formats the paths at or below a base directory relative to the current directory.
class PathFormatter {
 public:
  /// Leaves every path as it is.
  PathFormatter() = default;
  /// The base is the project directory if it contains the current directory, and otherwise the
  /// current directory.
  explicit PathFormatter(const CollectionLocation& location);

  /// `path` may also be a document id.
  std::string format_path(const std::string& path) const;

 private:
  std::filesystem::path current_directory_;
  std::filesystem::path base_directory_;
};

}  // namespace gnomon::service
