#pragma once

#include <string_view>

#include "documents/structure.h"

namespace gnomon::documents {

/// All have paragraphs, pipe tables and separator lines. In kPlain, only an
/// underline makes a heading, so that a `#` comment does not.
enum class TextSyntax { kMarkdown, kPlain, kRestructuredText, kAsciiDoc, kOrg };

struct TextStructureOptions {
  TextSyntax syntax = TextSyntax::kMarkdown;
  /// The offset of the first line after the front matter.
  size_t body_offset = 0;
  /// Precedes every heading path.
  std::string_view title = {};
};

/// Finds the blocks of plain text or Markdown, in linear time.
DocumentStructure parse_text_structure(std::string_view text,
                                       const TextStructureOptions& options = {});

/// Returns the column names if `block_text` is the first block of a pipe table, which is its header
/// and delimiter rows. Otherwise returns an empty view.
std::string_view find_table_header(std::string_view block_text);

}  // namespace gnomon::documents
