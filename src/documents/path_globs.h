#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "documents/glob_pattern.h"

namespace gnomon::documents {

/// The options `include` and `exclude`: globs in gitignore syntax, with `{a,b}` alternatives and
/// without negation. A glob that matches a directory matches every file below it.
class PathGlobs {
 public:
  /// Throws InvalidArgument for an empty or malformed glob.
  PathGlobs(std::span<const std::string> include, std::span<const std::string> exclude);

  /// Whether the file matches no `exclude` glob, and some `include` glob if there is one. The path
  /// has no leading slash.
  bool matches(std::string_view relative_file_path) const;
  /// False only if `matches` is false for every file below the directory.
  bool can_match_below(std::string_view relative_directory_path) const;

 private:
  struct Glob {
    GlobPattern pattern;
    bool requires_directory;
    /// Whether it is matched against the whole relative path, rather than one component.
    bool is_anchored;
    /// Every matching path starts with it.
    std::string literal_prefix;
  };

  static std::vector<Glob> parse_globs(std::span<const std::string> texts, std::string_view option);
  /// Whether one of `globs` matches `path` or a directory above it.
  static bool matches_any(std::span<const Glob> globs, std::string_view path, bool is_directory);

  std::vector<Glob> include_;
  std::vector<Glob> exclude_;
};

}  // namespace gnomon::documents
