#pragma once

#include <string>
#include <string_view>
#include <unordered_set>

#include "documents/structure.h"

namespace gnomon::extractors {

/// Returns `text` without soft hyphens and without control characters other than tab and LF, and
/// with no-break spaces as spaces. `text` must be valid UTF-8.
std::string normalize_document_text(std::string_view text);

/// Adds to StructuredTextBuilder what the markup formats share: it normalizes text, limits its
/// total size, and joins the paragraphs of a table row or a code listing into one block.
class DocumentWriter {
 public:
  /// The text is limited to `max_size` bytes, and to 256 MiB.
  explicit DocumentWriter(size_t max_size = SIZE_MAX);
  /// Returns a writer for content that will be appended to this one, such as a footnote.
  DocumentWriter create_nested_writer() const { return DocumentWriter(max_size_); }

  /// Applies to the blocks that follow.
  void set_page(uint32_t page) { get_builder().set_page(page); }
  void set_source_lines(uint32_t first_line, uint32_t last_line) {
    lines_ = {first_line, last_line};
  }

  /// Sets a heading that is written before the first block, unless that block has the same text. A
  /// document without other text therefore stays empty.
  void set_title(size_t level, std::string_view text);

  /// A heading or code inside a table marks a layout table, whose row is written as paragraphs.
  void add_heading(size_t level, std::string_view text);
  void add_code(std::string_view text);
  void add_code_line(std::string_view text);
  void add_paragraph(std::string_view text);
  /// Adds the blocks of `content` under the current heading. Its headings become paragraphs.
  void add_content(const documents::StructuredText& content);
  /// Like `add_content`, but ignores a repetition or a bare page number.
  void add_header_or_footer(const documents::StructuredText& content);
  void close_headings() { get_builder().headings().close_headings(0); }

  /// The paragraphs up to `end_row` form one block, "cell | cell". A nested row ends the outer one.
  void begin_row();
  void begin_cell() { is_at_cell_start_ = true; }
  void end_row() { flush_pending_block(); }

  /// Throws LimitExceeded if `added_size` more bytes of text would exceed the limit.
  void check_size(size_t added_size) const;
  /// Applies the limit to cells before they are buffered. A shared string counts for each use.
  void count_cell_text(size_t size);
  /// Ends the pending row or listing, and returns the builder for direct use.
  documents::StructuredTextBuilder& get_builder();
  size_t size() const { return builder_.size(); }
  documents::StructuredText finish() { return get_builder().finish(); }

 private:
  struct LineRange {
    uint32_t first = 0;
    uint32_t last = 0;
  };

  void check_total_size(size_t size) const;
  void append_pending_text(std::string_view separator, std::string_view text);
  void flush_pending_block();
  void write_title(std::string_view first_block_text);
  void write_block(BlockKind kind, std::string_view text, LineRange lines);

  documents::StructuredTextBuilder builder_;
  size_t max_size_;
  size_t cell_text_size_ = 0;
  LineRange lines_;
  std::string title_;
  size_t title_level_ = 0;
  LineRange title_lines_;
  /// kProse if no row or listing is pending.
  BlockKind pending_kind_ = BlockKind::kProse;
  std::string pending_text_;
  LineRange pending_lines_;
  bool is_at_cell_start_ = false;
  std::unordered_set<std::string> headers_and_footers_;
};

}  // namespace gnomon::extractors
