#include <fmt/ranges.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <set>

#include "core/errors.h"
#include "formats/csv_reader.h"
#include "formats/json_writer.h"
#include "formats/record_reader.h"
#include "formats/text.h"

namespace gnomon {
namespace {

/// Every record repeats the keys.
constexpr size_t kMaxMetadataKeySize = 256;
constexpr size_t kMaxCsvNumberSize = 40;

std::string fold_column_name(std::string_view name) {
  std::string folded;
  return icu::UnicodeString::fromUTF8(name).foldCase().toUTF8String(folded);
}

/// Returns the columns named `name`, ignoring outer whitespace, and case unless one matches
/// exactly.
std::vector<size_t> find_columns(const CsvRow& header, std::string_view name) {
  name = trim_whitespace(name);
  const std::string folded_name = fold_column_name(name);
  std::vector<size_t> exact_matches, folded_matches;
  for (size_t column = 0; column < header.cells.size(); ++column) {
    const std::string_view cell = trim_whitespace(header.cells[column]);
    if (cell == name) exact_matches.push_back(column);
    if (cell.size() <= 4 * name.size() && fold_column_name(cell) == folded_name)
      folded_matches.push_back(column);
  }
  return exact_matches.empty() ? folded_matches : exact_matches;
}

std::optional<std::string> find_missing_field(const CsvRow& header, const RecordFields& fields) {
  for (const std::string& field : fields.text_fields()) {
    if (find_columns(header, field).empty()) return field;
  }
  const auto& id_field = fields.id_field();
  return id_field && find_columns(header, *id_field).empty() ? id_field : std::nullopt;
}

/// Returns the index of the first row that names every field. Only title rows may precede it.
std::optional<size_t> find_header_index(const CsvSample& sample, const RecordFields& fields) {
  std::optional<size_t> header_index;
  for (size_t index = 0; index < sample.rows.size(); ++index) {
    const CsvRow& row = sample.rows[index];
    const bool is_full_width = row.get_extent() >= sample.column_count;
    if (!find_missing_field(row, fields)) {
      // A row with one value can also be a title that equals the name of a column.
      if (is_full_width || row.count_values() > 1) return index;
      if (!header_index) header_index = index;
    } else if (is_full_width && row.count_values() > 2) {
      break;
    }
  }
  return header_index;
}

/// Whether `text` is a JSON number that cannot be an identifier such as 007, +4930 or 12e4.
bool is_plain_number(std::string_view text) {
  if (text.size() > kMaxCsvNumberSize) return false;
  const auto consume_any = [&](std::string_view characters, size_t max_count) {
    const size_t count = std::min({text.find_first_not_of(characters), text.size(), max_count});
    text.remove_prefix(count);
    return count > 0;
  };
  constexpr std::string_view kDigits = "0123456789";
  consume_any("-", 1);
  if (!consume_any("0", 1) && !consume_any(kDigits, SIZE_MAX)) return false;
  if (consume_any(".", 1) && !consume_any(kDigits, SIZE_MAX)) return false;
  if (consume_any("eE", 1) && !(consume_any("+-", 1) && consume_any(kDigits, 2))) return false;
  return text.empty();
}

void write_cell_value(JsonWriter& writer, std::string_view cell) {
  if (is_plain_number(cell)) {
    writer.write_serialized(cell);
  } else if (cell == "true" || cell == "True" || cell == "TRUE") {
    writer.write(true);
  } else if (cell == "false" || cell == "False" || cell == "FALSE") {
    writer.write(false);
  } else {
    writer.write(cell);
  }
}

/// Each row below the header is one record.
class CsvRecordReader final : public RecordReader {
 public:
  CsvRecordReader(TextStream& stream, char preferred_delimiter, const RecordFields& fields)
      : stream_(stream), rows_(stream, preferred_delimiter), is_id_required_(fields.id_field()) {
    if (!read_header(fields)) return;
    // A table with one column has no delimiter, so its cells may contain any of them unquoted.
    if (header_.cells.size() == 1) rows_.set_delimiter(CsvReader::kNoDelimiter);
    for (const std::string& field : fields.text_fields())
      text_columns_.push_back(*find_unique_column(field));
    id_column_ = find_unique_column(fields.id_field().value_or("id"));
    if (!id_column_) id_column_ = find_unique_column("_id");
    assign_metadata_keys();
  }

  std::optional<std::string_view> advance() override {
    while (const auto text = rows_.read_row(row_)) {
      if (!is_repeated_header()) return text;
    }
    return std::nullopt;
  }

  Record parse_record() override {
    Record record;
    parse_text(record.text);
    if (id_column_) record.id = trim_whitespace(get_cell(*id_column_));
    if (id_column_ && is_id_required_ && record.id.empty())
      reject_row(fmt::format("{} is empty", trim_whitespace(header_.cells[*id_column_])));
    JsonWriter metadata(record.metadata);
    metadata.begin_object();
    for (size_t column = 0; column < std::min(row_.cells.size(), metadata_keys_.size()); ++column) {
      const std::string_view cell = trim_whitespace(row_.cells[column]);
      if (!cell.empty() && !metadata_keys_[column].empty())
        write_cell_value(metadata.write_key(metadata_keys_[column]), cell);
    }
    metadata.end_object();
    return record;
  }

  void parse_text(std::string& text) override {
    // Many TSV files do not use quoting, so a quote is ordinary text there.
    if (row_.has_invalid_quote && rows_.delimiter() != '\t')
      reject_row(R"(a quoted cell is not closed; inside quotes, a quote must be written as "")");
    const bool has_extra_cells = row_.get_extent() > header_.cells.size();
    if (has_extra_cells || std::ranges::min(text_columns_) >= row_.cells.size()) {
      reject_row(fmt::format(
          "the row's cell count is {}, but the header's is {}; a cell with {:?} or a line break "
          "must be quoted",
          row_.cells.size(), header_.cells.size(), rows_.delimiter()));
    }
    text.clear();
    for (const size_t column : text_columns_) append_text_field(text, get_cell(column));
  }

 private:
  /// Returns false if the table is empty.
  bool read_header(const RecordFields& fields) {
    const std::vector<CsvSample> samples = rows_.read_samples();
    for (const CsvSample& sample : samples) {
      const auto header_index = find_header_index(sample, fields);
      if (!header_index) continue;
      rows_.set_delimiter(sample.delimiter);
      for (size_t index = 0; index <= *header_index; ++index) rows_.read_row(header_);
      return true;
    }
    // The error lists the first row that is not a title.
    for (size_t index = 0; index == 0 || index < samples[0].rows.size(); ++index) {
      if (!rows_.read_row(row_)) return false;
      if (index == 0 || row_.count_values() > header_.count_values()) header_ = row_;
      if (row_.get_extent() >= samples[0].column_count) break;
    }
    constexpr size_t kMaxListedColumnCount = 20, kMaxListedNameSize = 40;
    std::vector<std::string_view> names;
    for (const std::string& cell : header_.cells) {
      if (names.size() < kMaxListedColumnCount)
        names.push_back(truncate_utf8(trim_whitespace(cell), kMaxListedNameSize));
    }
    throw_error<MissingField>("{} has no column {:?}; its header has {:?}", stream_.file().name(),
                              find_missing_field(header_, fields).value_or(fields.text_fields()[0]),
                              fmt::join(names, ", "));
  }

  std::optional<size_t> find_unique_column(std::string_view name) const {
    const std::vector<size_t> columns = find_columns(header_, name);
    if (columns.size() > 1) {
      reject_row(fmt::format("columns {} and {} are both named {:?}", columns[0] + 1,
                             columns[1] + 1, name));
    }
    return columns.empty() ? std::nullopt : std::optional(columns[0]);
  }

  /// An empty or repeated name gets the 1-based column number as a suffix.
  void assign_metadata_keys() {
    std::set<std::string> used_keys = {""};
    for (size_t column = 0; column < header_.cells.size(); ++column) {
      std::string key(truncate_utf8(trim_whitespace(header_.cells[column]), kMaxMetadataKeySize));
      while (!used_keys.insert(key).second)
        key = fmt::format("{}_{}", key.empty() ? "column" : key, column + 1);
      const bool is_metadata =
          column != id_column_ && std::ranges::count(text_columns_, column) == 0;
      metadata_keys_.push_back(is_metadata ? key : "");
    }
  }

  /// Concatenated files repeat the header, possibly with a byte order mark.
  bool is_repeated_header() const {
    return row_.cells.size() > 1 &&
           std::ranges::equal(row_.cells, header_.cells, {}, strip_bom, strip_bom);
  }

  std::string_view get_cell(size_t column) const {
    return column < row_.cells.size() ? std::string_view(row_.cells[column]) : "";
  }

  [[noreturn]] void reject_row(std::string_view reason) const {
    throw_error<FormatError>("{}: {}", stream_.get_location(), reason);
  }

  TextStream& stream_;
  CsvReader rows_;
  bool is_id_required_;
  CsvRow header_;
  CsvRow row_;
  std::optional<size_t> id_column_;
  std::vector<size_t> text_columns_;
  /// Empty for the id and text columns.
  std::vector<std::string> metadata_keys_;
};

}  // namespace

std::unique_ptr<RecordReader> create_csv_record_reader(TextStream& stream, char preferred_delimiter,
                                                       const RecordFields& fields) {
  return std::make_unique<CsvRecordReader>(stream, preferred_delimiter, fields);
}

}  // namespace gnomon
