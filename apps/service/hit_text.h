#pragma once

// The text format of hits, for the terminal and MCP.

#include <string>
#include <string_view>

#include "gnomon/collection.h"
#include "service/snippet.h"
#include "service/text_layout.h"

namespace gnomon::service {

/// Keeps the text of the most recently requested document.
class DocumentTextCache {
 public:
  explicit DocumentTextCache(const Collection& collection) : collection_(collection) {}

  /// The result is empty for an unknown `id`, and valid until the next call.
  std::string_view get_text(const std::string& id) {
    if (id != document_.id) document_ = collection_.get(id).value_or(Document{});
    return document_.text;
  }

 private:
  const Collection& collection_;
  Document document_;
};

/// Returns the line "NAME:LINES  SCORE  page N  HEADING", without a terminator. Absent fields are
/// omitted, and the heading is truncated to the width of `layout`.
std::string format_hit_header(const PassageHit& hit, std::string_view name, std::string_view lines,
                              const TextLayout& layout);

/// Returns one line for each row. As in grep, a selected line starts with "NUMBER:", and a context
/// line with "NUMBER-".
std::string format_snippet(std::span<const SnippetLine> lines, const TextLayout& layout);

}  // namespace gnomon::service
