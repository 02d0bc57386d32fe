#pragma once

// Escaping, truncation, wrapping and coloring of text for display.

#include <string>
#include <string_view>
#include <vector>

#include "service/snippet.h"

namespace gnomon::service {

enum class TextRole { kPath, kLineNumber, kScore, kHeading, kHighlight, kWarning };

struct TextLayout {
  /// In columns.
  size_t width = 160;
  /// Whether a line that has several rows is broken at `width`, or left as one longer line.
  bool wraps_lines = false;
  bool uses_color = false;

  /// `text` must already be escaped.
  std::string apply_color(std::string_view text, TextRole role) const;
  /// Returns the escaped rows of `line`, each of at most `width - margin` columns. A longer line is
  /// truncated around its highlights, at grapheme boundaries, and keeps its indentation.
  std::vector<std::string> format_rows(const SnippetLine& line, size_t margin) const;
};

}  // namespace gnomon::service
