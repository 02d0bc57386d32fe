#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gnomon::documents {

struct FrontMatter {
  /// The size in bytes, including both delimiter lines.
  size_t size = 0;
  /// A JSON object. Scalars have the types of YAML's core schema, in which a date is a string.
  std::string metadata;
  /// The scalar under the key "title", or empty.
  std::string title;
};

/// Parses the YAML mapping between `---` lines at the start of `text`. Returns nullopt if there is
/// none, if it is invalid, or if it exceeds 64 KiB, 16 levels or 64 KiB of expanded aliases.
std::optional<FrontMatter> parse_front_matter(std::string_view text);

}  // namespace gnomon::documents
