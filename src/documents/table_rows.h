#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "documents/structure.h"

namespace gnomon::documents {

/// Adds the rows of one table to a document as blocks of the form "name: value | name: value".
/// Empty rows and cells are omitted, and title rows above the header become prose. A table without
/// a header gives "value | value". Only the first rows are buffered, to find the header.
class TableRowWriter {
 public:
  /// `builder` must outlive this object.
  explicit TableRowWriter(StructuredTextBuilder& builder) : builder_(builder) {}

  /// `cells[i]` is the UTF-8 text of column i. The lines are the row's 1-based range in the source
  /// file, or 0 if it has none. If `used_columns` lists the non-empty cells in ascending order, the
  /// time does not depend on the empty cells between them.
  void add_row(std::span<const std::string> cells, uint32_t first_line = 0, uint32_t last_line = 0,
               std::span<const uint32_t> used_columns = {});
  /// Writes the buffered rows. Call it once, before anything else is added to the builder.
  void finish();

 private:
  struct Row {
    std::vector<std::string> cells;
    uint32_t first_line;
    uint32_t last_line;
  };

  size_t estimate_column_count() const;
  void write_buffered_rows();
  void read_header(std::span<const Row> rows);
  void write_row(std::span<const std::string> cells, uint32_t first_line, uint32_t last_line,
                 BlockKind kind = BlockKind::kTableRow,
                 std::span<const uint32_t> used_columns = {});

  StructuredTextBuilder& builder_;
  bool is_buffering_ = true;
  std::vector<Row> buffered_rows_;
  std::vector<std::string> column_names_;
  /// The bytes of names and of values that were written.
  size_t name_size_ = 0;
  size_t value_size_ = 0;
  std::string row_text_;
};

}  // namespace gnomon::documents
