#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gnomon::documents {

struct GitConfigEntry {
  /// "section.name" or "section.subsection.name". Section and name are lower-cased.
  std::string key;
  /// Nullopt for a name with no "=", which means true.
  std::optional<std::string> value;
};

/// Parses the syntax of git-config(1), without following includes. Throws a FormatError that names
/// `path` and the line.
std::vector<GitConfigEntry> parse_git_config(std::string_view text,
                                             const std::filesystem::path& path);

}  // namespace gnomon::documents
