#include "documents/table_rows.h"

#include <algorithm>
#include <map>

#include "formats/text.h"

namespace gnomon::documents {
namespace {

using TableCells = std::span<const std::string>;

constexpr size_t kBufferedTableRowCount = 32;
/// Every row repeats the column names, so these bound the output: each name is truncated, and a
/// table's names are omitted while they exceed the size of its values by `kMaxExcessNameSize`.
constexpr size_t kMaxColumnNameSize = 64;
constexpr size_t kMaxExcessNameSize = size_t{64} << 20;

bool has_cell_value(std::string_view cell) { return !trim_whitespace(cell).empty(); }

/// Returns the number of cells up to and including the last non-empty one.
size_t get_row_extent(TableCells cells) {
  return cells.rend() - std::find_if(cells.rbegin(), cells.rend(), has_cell_value);
}

/// Whether `cell` is a number, date or time.
bool is_numeric_cell(std::string_view cell) {
  return cell.find_first_of("0123456789") != cell.npos &&
         cell.find_first_not_of("0123456789+-.,:/%$ ") == cell.npos;
}

/// The only numbers that a header may have are two or more years.
bool is_plausible_header(TableCells cells) {
  size_t year_count = 0;
  for (const std::string& untrimmed_cell : cells) {
    const std::string_view cell = trim_whitespace(untrimmed_cell);
    if (!is_numeric_cell(cell)) continue;
    if (cell.size() != 4 || !(cell.starts_with("19") || cell.starts_with("20"))) return false;
    ++year_count;
  }
  return year_count != 1;
}

bool is_title_row(TableCells cells, size_t column_count, size_t max_value_count) {
  const size_t value_count = std::ranges::count_if(cells, has_cell_value);
  if (3 * value_count <= max_value_count) return true;
  return get_row_extent(cells) < column_count &&
         (2 * value_count <= column_count || !is_plausible_header(cells));
}

/// Appends `cell` without outer whitespace, and with each run of line breaks as one space.
void append_cell_text(std::string& output, std::string_view cell) {
  for (const char byte : trim_whitespace(cell)) {
    if (byte != '\n' && byte != '\r') {
      output += byte;
    } else if (!output.ends_with(' ')) {
      output += ' ';
    }
  }
}

}  // namespace

void TableRowWriter::add_row(TableCells cells, uint32_t first_line, uint32_t last_line,
                             std::span<const uint32_t> used_columns) {
  cells = cells.first(get_row_extent(cells));
  if (cells.empty()) return;
  if (!is_buffering_)
    return write_row(cells, first_line, last_line, BlockKind::kTableRow, used_columns);
  buffered_rows_.push_back({{cells.begin(), cells.end()}, first_line, last_line});
  if (buffered_rows_.size() == kBufferedTableRowCount) write_buffered_rows();
}

void TableRowWriter::finish() {
  write_buffered_rows();
  builder_.set_source_lines(0, 0);
}

/// Returns the most frequent extent of the rows with several values, preferring the larger.
size_t TableRowWriter::estimate_column_count() const {
  std::map<size_t, size_t, std::greater<>> row_counts = {{0, 0}};
  for (const Row& row : buffered_rows_) {
    if (std::ranges::count_if(row.cells, has_cell_value) > 1) ++row_counts[row.cells.size()];
  }
  return std::ranges::max_element(row_counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

void TableRowWriter::write_buffered_rows() {
  const size_t column_count = estimate_column_count();
  std::span<const Row> rows = buffered_rows_;
  size_t max_value_count = 0;
  for (const Row& row : rows)
    max_value_count =
        std::max<size_t>(max_value_count, std::ranges::count_if(row.cells, has_cell_value));
  // A short row or a row of merged cells is a title too, if a full row of names and then numbers
  // follow it.
  const auto is_partial_row = [&](TableCells cells) {
    return cells.size() < column_count ||
           (has_cell_value(cells[0]) && !std::ranges::all_of(cells, has_cell_value));
  };
  const auto precedes_header = [&] {
    return rows.size() > 2 && is_partial_row(rows[0].cells) &&
           rows[1].cells.size() == column_count && is_plausible_header(rows[1].cells) &&
           !is_plausible_header(rows[2].cells);
  };
  for (; !rows.empty() &&
         (is_title_row(rows[0].cells, column_count, max_value_count) || precedes_header());
       rows = rows.subspan(1))
    write_row(rows[0].cells, rows[0].first_line, rows[0].last_line, BlockKind::kProse);
  // A list of one column gains nothing from a header.
  if (column_count > 0 && rows.size() > 1 && is_plausible_header(rows[0].cells)) {
    read_header(rows);
    rows = rows.subspan(1);
  }
  for (const Row& row : rows) write_row(row.cells, row.first_line, row.last_line);
  buffered_rows_.clear();
  is_buffering_ = false;
}

/// The header is `rows[0]`. It is also written as a row if the other rows would not show all of it.
void TableRowWriter::read_header(std::span<const Row> rows) {
  const Row& header = rows[0];
  std::vector<std::string> names(header.cells.size());
  bool has_omitted_text = false;
  for (size_t column = 0; column < names.size(); ++column) {
    std::string& name = names[column];
    append_cell_text(name, header.cells[column]);
    const bool is_used = std::ranges::any_of(rows.subspan(1), [&](const Row& row) {
      return column < row.cells.size() && has_cell_value(row.cells[column]);
    });
    has_omitted_text |= name.size() > kMaxColumnNameSize || (!name.empty() && !is_used);
    name.resize(truncate_utf8(name, kMaxColumnNameSize).size());
    if (name.ends_with(':')) name.pop_back();
  }
  if (has_omitted_text) write_row(header.cells, header.first_line, header.last_line);
  column_names_ = std::move(names);
}

void TableRowWriter::write_row(TableCells cells, uint32_t first_line, uint32_t last_line,
                               BlockKind kind, std::span<const uint32_t> used_columns) {
  const size_t name_count =
      name_size_ <= value_size_ + kMaxExcessNameSize ? column_names_.size() : 0;
  row_text_.clear();
  for (size_t i = 0; i < (used_columns.empty() ? cells.size() : used_columns.size()); ++i) {
    const size_t column = used_columns.empty() ? i : used_columns[i];
    if (!has_cell_value(cells[column])) continue;
    if (!row_text_.empty()) row_text_ += " | ";
    if (column < name_count && !column_names_[column].empty()) {
      row_text_.append(column_names_[column]).append(": ");
      name_size_ += column_names_[column].size();
    }
    append_cell_text(row_text_, cells[column]);
    value_size_ += cells[column].size();
  }
  builder_.set_source_lines(first_line, std::max(first_line, last_line));
  builder_.add_block(kind, row_text_);
}

}  // namespace gnomon::documents
