#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/text_stream.h"

namespace gnomon {

struct CsvRow {
  /// Without their quotes or the spaces after a delimiter, and with LF line endings.
  std::vector<std::string> cells;
  /// Whether a cell starts with a quote that does not close at the end of a cell. Such a cell is
  /// read literally, up to the next delimiter.
  bool has_invalid_quote = false;

  /// Returns the number of cells that have more than whitespace.
  size_t count_values() const;
  /// Returns the number of cells up to and including the last such cell.
  size_t get_extent() const;
};

/// The first rows of a table, as one delimiter splits them.
struct CsvSample {
  char delimiter = ',';
  std::vector<CsvRow> rows = {};
  /// The most frequent cell count above 1, and the number of valid rows that have it.
  size_t column_count = 1;
  size_t consistent_row_count = 0;
};

/// Splits delimiter-separated text into rows, with the quoting of RFC 4180. Skips empty rows.
class CsvReader {
 public:
  /// A delimiter that makes each line one cell.
  static constexpr char kNoDelimiter = '\0';

  /// Selects the delimiter that a first line "sep=X" declares, or else the first of `read_samples`.
  /// `stream` must outlive the reader.
  CsvReader(TextStream& stream, char preferred_delimiter);

  /// Returns a sample for each possible delimiter, the most consistent first. Consumes nothing.
  std::vector<CsvSample> read_samples();
  char delimiter() const { return delimiter_; }
  void set_delimiter(char delimiter) { delimiter_ = delimiter; }

  /// Consumes a row and returns its source text without the line terminator, or returns nullopt at
  /// the end.
  std::optional<std::string_view> read_row(CsvRow& row);

 private:
  CsvSample read_sample(char delimiter);
  size_t parse_row(size_t offset, char delimiter, CsvRow& row);
  std::optional<size_t> parse_quoted_cell(size_t offset, char delimiter, std::string& cell);

  TextStream& stream_;
  std::string candidate_delimiters_;
  char delimiter_;
};

}  // namespace gnomon
