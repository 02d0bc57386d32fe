#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "documents/glob_pattern.h"

namespace gnomon::documents {

/// The patterns of one file in the format of gitignore(5).
class IgnorePatterns {
 public:
  IgnorePatterns(std::string_view text, bool ignore_case);

  /// Returns whether the last pattern that matches `path` ignores it, or nullopt if none matches.
  /// `path` is relative to the directory to which the patterns apply.
  std::optional<bool> match_path(std::string_view path, bool is_directory) const;

 private:
  struct Pattern {
    GlobPattern glob;
    bool is_negated;
    bool requires_directory;
    /// Whether it is matched against the whole relative path, rather than the last component.
    bool is_anchored;
  };

  std::vector<Pattern> patterns_;
};

}  // namespace gnomon::documents
