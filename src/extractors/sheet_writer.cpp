#include "extractors/sheet_writer.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "formats/text.h"

namespace gnomon::extractors {

SheetWriter::SheetWriter(DocumentWriter& writer, uint32_t sheet_number, std::string_view name)
    : writer_(writer), name_(name), row_writer_(writer.get_builder()) {
  writer.set_page(sheet_number);
  writer.close_headings();
}

void SheetWriter::add_cell(size_t column, std::string_view text) {
  if (text.empty()) return;
  if (column >= kMaxColumnCount)
    throw_error<FormatError>("too large: a sheet has more than {} columns", kMaxColumnCount);
  writer_.count_cell_text(text.size());
  if (column >= cells_.size()) cells_.resize(column + 1);
  std::string normalized = normalize_document_text(text);
  if (trim_whitespace(normalized).empty()) return;
  if (cells_[column].empty()) used_columns_.push_back(column);
  cells_[column] = std::move(normalized);
}

void SheetWriter::end_row(uint32_t first_row, uint32_t last_row) {
  if (used_columns_.empty()) return;
  write_heading(first_row);
  std::ranges::sort(used_columns_);
  row_writer_.add_row(std::span(cells_).first(used_columns_.back() + 1), first_row, last_row,
                      used_columns_);
  writer_.check_size(0);
  for (const uint32_t column : used_columns_) cells_[column].clear();
  used_columns_.clear();
}

void SheetWriter::finish(const documents::StructuredText& drawing_text) {
  row_writer_.finish();
  if (drawing_text.text.empty()) return;
  write_heading(1);
  writer_.add_content(drawing_text);
}

void SheetWriter::write_heading(uint32_t line) {
  if (name_.empty()) return;
  writer_.set_source_lines(line, line);
  writer_.add_heading(1, std::exchange(name_, {}));
}

}  // namespace gnomon::extractors
