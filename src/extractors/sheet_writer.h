#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "documents/table_rows.h"
#include "extractors/document_writer.h"

namespace gnomon::extractors {

/// Writes one sheet of a workbook, in time linear in its non-empty cells. The sheet's name becomes
/// a heading if it has any content.
class SheetWriter {
 public:
  /// The width of a sheet in Excel and LibreOffice.
  static constexpr size_t kMaxColumnCount = 16384;

  SheetWriter(DocumentWriter& writer, uint32_t sheet_number, std::string_view name);

  /// `column` is 0-based. Throws FormatError if a non-empty cell is beyond `kMaxColumnCount`.
  void add_cell(size_t column, std::string_view text);
  /// Writes the added cells as the 1-based rows `first_row` to `last_row`, which are identical.
  void end_row(uint32_t first_row, uint32_t last_row);
  /// `drawing_text` is the content of the sheet's text boxes and charts.
  void finish(const documents::StructuredText& drawing_text);

 private:
  void write_heading(uint32_t line);

  DocumentWriter& writer_;
  /// Empty once it has been written.
  std::string name_;
  documents::TableRowWriter row_writer_;
  std::vector<std::string> cells_;
  /// The indices of the non-empty `cells_`.
  std::vector<uint32_t> used_columns_;
};

}  // namespace gnomon::extractors
