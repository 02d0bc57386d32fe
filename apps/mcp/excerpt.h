#pragma once

// The result of the tool `read`.

#include <cstdint>
#include <string>
#include <string_view>

namespace gnomon::mcp {

struct ExcerptRange {
  /// 1-based and inclusive.
  size_t line = 1;
  size_t last_line = SIZE_MAX;
  size_t context_line_count = 0;
  /// The bytes to skip at the start of `line`. If it is not 0, no context precedes that line.
  size_t offset = 0;
};

/// Returns the numbered lines of `text` in `range`. A result that would exceed `max_size` bytes
/// ends with the arguments that continue it. Throws InvalidArgument if `range` starts after `text`.
std::string format_excerpt(std::string_view text, const ExcerptRange& range, size_t max_size);

}  // namespace gnomon::mcp
