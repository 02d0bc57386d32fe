#include "extractors/document_writer.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "extractors/resource_limits.h"
#include "formats/text.h"

namespace gnomon::extractors {
namespace {

constexpr size_t kMaxDocumentTextSize = size_t{256} << 20;
/// A cell that continues after its row has reached this size belongs to a layout table.
constexpr size_t kMaxDataRowSize = 2000;

}  // namespace

std::string normalize_document_text(std::string_view text) {
  std::string normalized;
  normalized.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte == 0xC2 && i + 1 < text.size() && (text[i + 1] == '\xA0' || text[i + 1] == '\xAD')) {
      if (text[++i] == '\xA0') normalized += ' ';
    } else if (byte >= ' ' || byte == '\t' || byte == '\n') {
      normalized += text[i];
    } else if (byte == '\v' || byte == '\f' || (byte == '\r' && text.substr(i + 1, 1) != "\n")) {
      normalized += '\n';
    }
  }
  return normalized;
}

DocumentWriter::DocumentWriter(size_t max_size)
    : max_size_(std::min(max_size, scale_limit(kMaxDocumentTextSize))) {}

void DocumentWriter::set_title(size_t level, std::string_view text) {
  if (builder_.size() != 0) return;
  title_ = trim_whitespace(normalize_document_text(text));
  title_level_ = level;
  title_lines_ = lines_;
}

void DocumentWriter::add_heading(size_t level, std::string_view text) {
  const std::string normalized = normalize_document_text(text);
  if (trim_whitespace(normalized).empty()) return;
  flush_pending_block();
  // A first heading that repeats the title replaces it.
  if (title_ == trim_whitespace(normalized)) title_.clear();
  write_title(normalized);
  builder_.headings().push_heading(level, normalized);
  write_block(BlockKind::kHeading, normalized, lines_);
}

void DocumentWriter::add_code(std::string_view text) {
  flush_pending_block();
  write_block(BlockKind::kCode, normalize_document_text(text), lines_);
}

void DocumentWriter::add_code_line(std::string_view text) {
  if (pending_kind_ == BlockKind::kTableRow) return add_paragraph(text);
  pending_kind_ = BlockKind::kCode;
  append_pending_text("\n", normalize_document_text(text));
}

void DocumentWriter::add_paragraph(std::string_view text) {
  std::string normalized = normalize_document_text(text);
  const std::string_view trimmed = trim_whitespace(normalized);
  if (trimmed.empty()) return;
  if (pending_kind_ == BlockKind::kTableRow &&
      (is_at_cell_start_ || pending_text_.size() < kMaxDataRowSize)) {
    std::ranges::replace(normalized, '\n', ' ');
    return append_pending_text(std::exchange(is_at_cell_start_, false) ? " | " : " ", trimmed);
  }
  flush_pending_block();
  write_block(BlockKind::kProse, normalized, lines_);
}

void DocumentWriter::add_content(const documents::StructuredText& content) {
  for (const documents::BlockSpan& block : content.structure.blocks) {
    const auto text = std::string_view(content.text).substr(block.begin, block.end - block.begin);
    if (pending_kind_ == BlockKind::kTableRow || block.kind == BlockKind::kHeading) {
      add_paragraph(text);
    } else {
      flush_pending_block();
      write_block(block.kind, text, lines_);
    }
  }
}

void DocumentWriter::add_header_or_footer(const documents::StructuredText& content) {
  const bool is_page_number = content.text.find_first_not_of("0123456789 -/") == std::string::npos;
  if (!is_page_number && headers_and_footers_.insert(content.text).second) add_content(content);
}

void DocumentWriter::begin_row() {
  flush_pending_block();
  pending_kind_ = BlockKind::kTableRow;
}

void DocumentWriter::check_size(size_t added_size) const {
  check_total_size(builder_.size() + pending_text_.size() + added_size);
}

void DocumentWriter::count_cell_text(size_t size) {
  cell_text_size_ += size;
  check_total_size(cell_text_size_);
}

void DocumentWriter::check_total_size(size_t size) const {
  if (size > max_size_) {
    throw_error<LimitExceeded>("too large: the text expands past {}",
                               describe_size_limit(max_size_));
  }
}

documents::StructuredTextBuilder& DocumentWriter::get_builder() {
  flush_pending_block();
  return builder_;
}

void DocumentWriter::append_pending_text(std::string_view separator, std::string_view text) {
  check_size(text.size());
  if (pending_text_.empty()) {
    pending_lines_.first = lines_.first;
  } else {
    pending_text_ += separator;
  }
  pending_text_ += text;
  pending_lines_.last = lines_.last;
}

void DocumentWriter::flush_pending_block() {
  if (pending_kind_ == BlockKind::kProse) return;
  write_block(std::exchange(pending_kind_, BlockKind::kProse), std::exchange(pending_text_, {}),
              pending_lines_);
}

void DocumentWriter::write_title(std::string_view first_block_text) {
  if (title_.empty() || trim_whitespace(first_block_text).empty()) return;
  const std::string title = std::exchange(title_, {});
  builder_.headings().push_heading(title_level_, title);
  if (title != trim_whitespace(first_block_text))
    write_block(BlockKind::kHeading, title, title_lines_);
}

void DocumentWriter::write_block(BlockKind kind, std::string_view text, LineRange lines) {
  write_title(text);
  check_size(text.size());
  builder_.set_source_lines(lines.first, lines.last);
  builder_.add_block(kind, text);
}

}  // namespace gnomon::extractors
