#include "documents/ignore_patterns.h"

#include <ranges>

#include "documents/ascii.h"
#include "formats/text.h"

namespace gnomon::documents {
namespace {

/// Removes trailing spaces that no backslash escapes.
std::string_view trim_pattern(std::string_view line) {
  size_t size = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == ' ') continue;
    if (line[i] == '\\') ++i;
    size = i + 1;
  }
  return line.substr(0, size);
}

}  // namespace

IgnorePatterns::IgnorePatterns(std::string_view text, bool ignore_case) {
  for (text = strip_bom(text); !text.empty();) {
    std::string_view line = consume_line(text);
    line = trim_pattern(line.substr(0, line.find('\0')));
    if (line.empty() || line.starts_with('#')) continue;
    const bool is_negated = consume_prefix(line, "!");
    const bool requires_directory = line.ends_with('/');
    if (requires_directory) line.remove_suffix(1);
    const bool is_anchored = line.find('/') != line.npos;
    consume_prefix(line, "/");
    // In git 2.39, "**" directly after an anchored pattern's literal prefix spans directories:
    // "foo**/z" matches "foo/a/z" and "fooz".
    const size_t component_offset = is_anchored ? line.find_first_of(kGlobCharacters) : 0;
    patterns_.push_back({GlobPattern(line, ignore_case, component_offset), is_negated,
                         requires_directory, is_anchored});
  }
}

std::optional<bool> IgnorePatterns::match_path(std::string_view path, bool is_directory) const {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  for (const Pattern& pattern : std::views::reverse(patterns_)) {
    if (pattern.requires_directory && !is_directory) continue;
    if (pattern.glob.matches(pattern.is_anchored ? path : name)) return !pattern.is_negated;
  }
  return std::nullopt;
}

}  // namespace gnomon::documents
