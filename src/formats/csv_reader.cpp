#include "formats/csv_reader.h"

#include <algorithm>
#include <map>

#include "formats/text.h"

namespace gnomon {
namespace {

constexpr size_t kMaxSampleRowCount = 32;
constexpr size_t kMaxSampleSize = size_t{1} << 20;
/// The last cell holds the remainder of a wider row.
constexpr size_t kMaxCsvColumnCount = 100'000;
/// Bounds the lookahead after a quote that is never closed.
constexpr size_t kMaxQuotedCellSize = size_t{64} << 20;

bool has_csv_value(std::string_view cell) { return !trim_whitespace(cell).empty(); }

/// The line `""` is not empty: it is how a table with one column stores an empty value.
bool is_empty_row(const CsvRow& row, std::string_view source_text) {
  return row.get_extent() == 0 && trim_whitespace(source_text) != R"("")";
}

}  // namespace

size_t CsvRow::count_values() const { return std::ranges::count_if(cells, has_csv_value); }

size_t CsvRow::get_extent() const {
  return cells.rend() - std::find_if(cells.rbegin(), cells.rend(), has_csv_value);
}

CsvReader::CsvReader(TextStream& stream, char preferred_delimiter)
    : stream_(stream), candidate_delimiters_(",\t;|"), delimiter_(preferred_delimiter) {
  const size_t line_size = stream_.find_byte(stream_.line_terminator(), 0);
  std::string_view line = stream_.get_lookahead().substr(0, line_size);
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (line.size() > 2 && line.starts_with('"') && line.ends_with('"'))
    line = line.substr(1, line.size() - 2);
  if (line.size() == 5 && (line.starts_with("sep=") || line.starts_with("SEP="))) {
    candidate_delimiters_ = line.back();
    stream_.read_line();
  } else {
    std::erase(candidate_delimiters_, preferred_delimiter);
    candidate_delimiters_.insert(0, 1, preferred_delimiter);
  }
  delimiter_ = read_samples()[0].delimiter;
}

std::vector<CsvSample> CsvReader::read_samples() {
  std::vector<CsvSample> samples;
  for (const char delimiter : candidate_delimiters_) samples.push_back(read_sample(delimiter));
  std::ranges::stable_sort(samples, std::greater(), [](const CsvSample& sample) {
    return std::pair(sample.consistent_row_count, sample.column_count);
  });
  return samples;
}

CsvSample CsvReader::read_sample(char delimiter) {
  CsvSample sample{delimiter};
  std::map<size_t, size_t> row_counts;
  for (size_t offset = 0; sample.rows.size() < kMaxSampleRowCount && offset < kMaxSampleSize &&
                          stream_.peek_byte(offset) != TextStream::kEnd;) {
    CsvRow row;
    const size_t start = std::exchange(offset, parse_row(offset, delimiter, row));
    if (is_empty_row(row, stream_.get_lookahead().substr(start, offset - start))) continue;
    if (row.cells.size() > 1 && !row.has_invalid_quote) ++row_counts[row.cells.size()];
    sample.rows.push_back(std::move(row));
  }
  for (const auto& [column_count, row_count] : row_counts) {
    if (row_count < sample.consistent_row_count) continue;
    sample.column_count = column_count;
    sample.consistent_row_count = row_count;
  }
  return sample;
}

std::optional<std::string_view> CsvReader::read_row(CsvRow& row) {
  while (stream_.peek_byte(0) != TextStream::kEnd) {
    std::string_view text = stream_.consume(parse_row(0, delimiter_, row));
    if (text.ends_with(stream_.line_terminator())) text.remove_suffix(1);
    if (!is_empty_row(row, text)) return text;
  }
  return std::nullopt;
}

/// Parses the row at `offset` of the lookahead, and returns the offset of the next row.
size_t CsvReader::parse_row(size_t offset, char delimiter, CsvRow& row) {
  row.has_invalid_quote = false;
  size_t cell_count = 0;
  size_t line_end = stream_.find_byte(stream_.line_terminator(), offset);
  for (; offset <= line_end; ++offset) {
    // The strings of the previous row are reused.
    if (cell_count == row.cells.size()) row.cells.emplace_back();
    std::string& cell = row.cells[cell_count++];
    if (cell_count == kMaxCsvColumnCount) delimiter = kNoDelimiter;
    std::string_view line = stream_.get_lookahead().substr(0, line_end);
    if (delimiter != ' ') offset = std::min(line.find_first_not_of(' ', offset), line_end);
    if (offset < line_end && line[offset] == '"') {
      if (const auto cell_end = parse_quoted_cell(offset + 1, delimiter, cell)) {
        offset = *cell_end;
        if (offset > line_end) line_end = stream_.find_byte(stream_.line_terminator(), offset);
        continue;
      }
      row.has_invalid_quote = true;
      line = stream_.get_lookahead().substr(0, line_end);
    }
    const size_t cell_end = std::min(line.find(delimiter, offset), line_end);
    cell = line.substr(offset, cell_end - offset);
    if (cell_end == line_end && cell.ends_with('\r')) cell.pop_back();
    offset = cell_end;
  }
  row.cells.resize(cell_count);
  return std::min(offset, stream_.get_lookahead().size());
}

/// `offset` follows an opening quote. Returns the offset of the delimiter or line terminator after
/// the closing quote, or nullopt if other text follows that quote or there is none.
std::optional<size_t> CsvReader::parse_quoted_cell(size_t offset, char delimiter,
                                                   std::string& cell) {
  const size_t max_offset = offset + kMaxQuotedCellSize;
  size_t quote = stream_.find_byte('"', offset, max_offset);
  while (quote <= max_offset && stream_.peek_byte(quote + 1) == '"')
    quote = stream_.find_byte('"', quote + 2, max_offset);
  if (quote > max_offset || stream_.peek_byte(quote) == TextStream::kEnd) return std::nullopt;

  size_t cell_end = quote + 1;
  for (;; ++cell_end) {
    const int byte = stream_.peek_byte(cell_end);
    if (byte == delimiter || byte == stream_.line_terminator() || byte == TextStream::kEnd) break;
    if (byte != ' ' && byte != '\r') return std::nullopt;
  }

  cell = stream_.get_lookahead().substr(offset, quote - offset);
  if (cell.find('"') == cell.npos && cell.find('\r') == cell.npos) return cell_end;
  size_t size = 0;
  for (size_t i = 0; i < cell.size(); ++i) {
    if (cell[i] == '"' || (cell[i] == '\r' && cell[i + 1] == '\n')) ++i;
    cell[size++] = cell[i] == '\r' ? '\n' : cell[i];
  }
  cell.resize(size);
  return cell_end;
}

}  // namespace gnomon
