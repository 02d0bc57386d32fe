#pragma once

// Selection of the lines that represent a hit.

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gnomon/passages.h"

namespace gnomon::service {

/// The start of a passage in its document's stored text.
struct PassageLocation {
  size_t offset = 0;
  /// 1-based. It differs from Passage::first_line in records, tables and HTML.
  size_t line = 1;
};

/// Returns the offset of the 1-based `line`, or npos if `text` has fewer lines.
size_t find_line_start(std::string_view text, size_t line);
/// Prefers an occurrence that starts on `passage.first_line`.
std::optional<PassageLocation> locate_passage(std::string_view document, const Passage& passage);

/// Whether the lines of the hit's text are consecutive lines of its file or upserted document.
bool has_source_lines(const PassageHit& hit);

struct SnippetLine {
  std::string_view text;
  /// Relative to `text`.
  std::vector<Highlight> highlights = {};
  /// 1-based, or 0 if the line in the source is unknown.
  size_t number = 0;
  bool is_context = false;
  /// Whether the document's line has more text before or after `text`.
  bool is_truncated_at_start = false;
  bool is_truncated_at_end = false;
  /// The display rows that the line may occupy.
  size_t row_count = 1;
};

struct SnippetOptions {
  size_t row_count = 4;
  /// The lines to add before and after the selected ones.
  size_t context_line_count = 0;
};

/// Returns the consecutive lines of the passage that contain the most query words. Blank lines are
/// omitted unless there is context. `document` is the document's text, or empty; it supplies
/// context outside the passage, and the indentation of its first line. The result points into `hit`
/// and `document`.
std::vector<SnippetLine> select_snippet(const PassageHit& hit, std::string_view document,
                                        const SnippetOptions& options);

/// Returns a relevance score that counts each distinct word by its length, and repetitions little.
size_t score_highlights(std::string_view text, std::span<const Highlight> highlights);

}  // namespace gnomon::service
