#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/documents.h"

namespace gnomon::documents {

inline constexpr std::string_view kHeadingSeparator = " > ";

/// A block as the byte range [begin, end) of its document's text.
struct BlockSpan {
  size_t begin = 0;
  size_t end = 0;
  BlockKind kind = BlockKind::kProse;
  /// An index into `DocumentStructure::headings`. A heading's own path includes that heading.
  uint32_t heading_index = 0;
  /// As in Block.
  uint32_t page = 0;
  /// The lines in the source file, if they differ from those of the text. Otherwise 0.
  uint32_t first_line = 0;
  uint32_t last_line = 0;
};

/// Text outside the blocks, such as front matter, is not indexed.
struct DocumentStructure {
  /// In text order, without overlap.
  std::vector<BlockSpan> blocks;
  /// Heading or symbol paths. The first is empty.
  std::vector<std::string> headings = {""};
};

struct StructuredText {
  /// Valid UTF-8 with LF line endings and no NUL.
  std::string text;
  DocumentStructure structure;
  /// Names the parts of the file that could not be read, with their causes. Empty if there is none.
  std::string omissions = {};
};

/// Collapses whitespace, and truncates a long title at a character boundary.
std::string normalize_title(std::string_view title);

/// The headings or symbols that enclose the current position in a document.
class HeadingStack {
 public:
  /// Closes the entries whose level is at least `level`, and opens `title`.
  void push_heading(size_t level, std::string_view title);
  void close_headings(size_t min_level);
  /// Returns the index of the current path in `structure.headings`, appending it if necessary.
  uint32_t store_path(DocumentStructure& structure) const;

 private:
  struct Entry {
    size_t level;
    std::string title;
  };
  std::vector<Entry> entries_;
};

/// Assembles the text of a format whose file is not that text. Blocks are separated by a blank
/// line, and consecutive table rows by a line break. Text must be valid UTF-8.
class StructuredTextBuilder {
 public:
  /// Applies to the blocks that follow.
  void set_page(uint32_t page) { page_ = page; }
  void set_source_lines(uint32_t first_line, uint32_t last_line) {
    first_line_ = first_line;
    last_line_ = last_line;
  }
  /// A lower `level` encloses a higher one. Both methods ignore blank text.
  void add_heading(size_t level, std::string_view text);
  void add_block(BlockKind kind, std::string_view text);

  HeadingStack& headings() { return headings_; }
  size_t size() const { return result_.text.size(); }
  StructuredText finish() { return std::move(result_); }

 private:
  StructuredText result_;
  HeadingStack headings_;
  uint32_t page_ = 0;
  uint32_t first_line_ = 0;
  uint32_t last_line_ = 0;
};

/// Converts ascending byte offsets of `text` to 1-based line numbers.
class LineCounter {
 public:
  explicit LineCounter(std::string_view text) : text_(text) {}
  size_t find_line(size_t offset);

 private:
  std::string_view text_;
  size_t offset_ = 0;
  size_t line_ = 1;
};

}  // namespace gnomon::documents
