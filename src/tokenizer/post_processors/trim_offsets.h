#pragma once

#include <span>
#include <string_view>

#include "tokenizer/normalized_string.h"

namespace gnomon::tokenizer {

/// The `trim_offsets` option of a post-processor: excludes a token's leading and trailing
/// whitespace from its offsets.
struct OffsetTrimmer {
  /// Whether to keep a single leading space in the first token's offsets.
  bool add_prefix_space;
};

/// Applies `trimmers` to `span`, the offsets of `token` in `input`.
Span trim_offsets(std::span<const OffsetTrimmer> trimmers, std::string_view input, Span span,
                  std::string_view token, bool is_first_token);

}  // namespace gnomon::tokenizer
