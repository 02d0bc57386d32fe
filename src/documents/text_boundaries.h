#pragma once

#include <span>
#include <string_view>

#include "gnomon/documents.h"

namespace gnomon::documents {

/// A class of offsets at which a block may be split.
struct BoundaryRule {
  /// Whether a passage may end immediately before `text[offset]`, for 0 < offset < text.size().
  bool (*is_boundary)(std::string_view text, size_t offset);
  /// Whether the next rule is preferred to a passage below a third of the token limit.
  bool avoids_short_passages = false;
};

/// Returns the rules for a block of `kind`, in order of preference. The last one accepts any
/// character boundary.
std::span<const BoundaryRule> get_boundary_rules(BlockKind kind);

std::string_view trim_unicode_whitespace(std::string_view text);

}  // namespace gnomon::documents
