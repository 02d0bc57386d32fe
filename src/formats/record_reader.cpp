#include "formats/record_reader.h"

#include "formats/json_record.h"
#include "formats/text.h"

namespace gnomon {
namespace {

using RecordFormat = TextReader::Format;

bool starts_with_json_array(TextStream& stream) {
  return stream.peek_byte(stream.skip_whitespace(0)) == '[';
}

/// An indented array is recognized even in a file named as JSON Lines.
bool starts_with_bracket_line(TextStream& stream) {
  const size_t line_end = stream.find_byte(stream.line_terminator(), 0);
  return trim_whitespace(stream.get_lookahead().substr(0, line_end)) == "[";
}

}  // namespace

RecordFields::RecordFields(const std::optional<std::string>& id_field,
                           std::vector<std::string> text_fields)
    : id_field_(id_field == "" ? std::nullopt : id_field), text_fields_(std::move(text_fields)) {
  std::erase(text_fields_, "");
  is_specified_ = id_field_ || !text_fields_.empty();
  if (text_fields_.empty()) text_fields_.emplace_back(kDefaultTextField);
}

RecordFormat get_record_format(const std::filesystem::path& path) {
  const std::string extension = get_format_extension(path);
  if (extension == ".jsonl" || extension == ".ndjson") return RecordFormat::kJsonLines;
  if (extension == ".json") return RecordFormat::kJson;
  if (extension == ".csv") return RecordFormat::kCsv;
  return extension == ".tsv" ? RecordFormat::kTsv : RecordFormat::kAuto;
}

RecordFormat detect_record_format(TextStream& stream, const RecordFields& fields) {
  const size_t start = stream.skip_whitespace(0);
  if (stream.peek_byte(start) == '[') {
    // "[1] Smith" and "[INFO] Started" are lines of text.
    size_t offset = stream.skip_whitespace(start + 1);
    if (stream.peek_byte(offset) == '{') offset = stream.skip_whitespace(offset + 1);
    if (stream.peek_byte(offset) == '"') return RecordFormat::kJson;
  } else if (stream.peek_byte(start) == '{') {
    if (fields.is_specified()) return RecordFormat::kJsonLines;
    const size_t line_end = stream.find_byte(stream.line_terminator(), start);
    try {
      parse_json_record(stream.get_lookahead().substr(0, line_end), "");
      return RecordFormat::kJsonLines;
    } catch (const FormatError&) {
      return RecordFormat::kLines;
    }
  }
  return fields.is_specified() ? RecordFormat::kCsv : RecordFormat::kLines;
}

std::unique_ptr<RecordReader> create_record_reader(TextStream& stream, RecordFormat format,
                                                   const RecordFields& fields) {
  if (format == RecordFormat::kCsv || format == RecordFormat::kTsv)
    return create_csv_record_reader(stream, format == RecordFormat::kTsv ? '\t' : ',', fields);
  const bool is_array = format == RecordFormat::kJson ? starts_with_json_array(stream)
                                                      : starts_with_bracket_line(stream);
  return create_json_record_reader(stream, is_array, fields);
}

void verify_records(TextStream& stream, RecordFormat format, const RecordFields& fields) {
  if (format == RecordFormat::kJson)
    return verify_json_records(stream, starts_with_json_array(stream), fields);
  create_record_reader(stream, format, fields);
}

}  // namespace gnomon
