#pragma once

#include <string_view>
#include <vector>

#include "documents/token_budget.h"
#include "gnomon/documents.h"

namespace gnomon::documents {

/// Returns `text` without surrounding whitespace. Code keeps the indentation of its first line.
std::string_view trim_block(std::string_view text, BlockKind kind);

/// A block that does not fit in one passage, after any short blocks that introduce it.
struct OversizedBlock {
  std::string_view text;
  BlockKind kind = BlockKind::kProse;
  /// The size in bytes of the introduction, which is never split.
  size_t introduction_size = 0;
  /// Whether the introduction is a heading, after which a passage should not end.
  bool follows_heading = false;
};

struct BlockPart {
  std::string_view text;
  /// False if not even one character fits after the heading.
  bool has_heading = true;
};

/// Splits `block` into parts that fit in `budget` after `heading`. Only whitespace is dropped.
/// Throws InvalidArgument if one character does not fit.
std::vector<BlockPart> split_block(const OversizedBlock& block, const TokenBudget::Heading& heading,
                                   const TokenBudget& budget);

}  // namespace gnomon::documents
