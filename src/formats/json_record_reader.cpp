#include <algorithm>

#include "core/errors.h"
#include "formats/json_record.h"
#include "formats/json_writer.h"
#include "formats/record_reader.h"
#include "formats/text.h"

namespace gnomon {
namespace {

/// Reads the non-blank lines of JSON Lines, or the elements of one array.
class JsonRecordReader final : public RecordReader {
 public:
  JsonRecordReader(TextStream& stream, bool is_array, RecordFields fields)
      : stream_(stream), is_array_(is_array), fields_(std::move(fields)) {
    if (is_array_) stream_.consume(stream_.skip_whitespace(0) + 1);
  }

  std::optional<std::string_view> advance() override {
    const auto text = is_array_ ? read_element() : read_line();
    source_text_ = text.value_or("");
    return text;
  }

  // Formatting a location takes a fifth of the time of a short record, so only an error has one.
  Record parse_record() override try {
    const JsonDocument json = parse_json_record(source_text_, "");
    const auto& id_field = fields_.id_field();
    const Json id = json[id_field ? *id_field : json["id"] ? std::string_view("id") : "_id"];
    Record record;
    if (id || id_field) {
      record.id = id.type() == Json::Type::kNumber ? id.digits() : id.string();
      if (record.id.empty()) id.reject("is empty");
    }
    join_text_fields(json.root(), record.text);
    if (json[kExportVersionKey] && json["metadata"].type() == Json::Type::kObject) {
      record.metadata = json["metadata"].dump();
      return record;
    }
    JsonWriter metadata(record.metadata);
    metadata.begin_object();
    for (const Json member : json.root()) {
      const bool is_text = std::ranges::count(fields_.text_fields(), member.key()) > 0;
      if (!is_text && !(id && member.key() == id.key()))
        metadata.write_member(member.key(), member);
    }
    metadata.end_object();
    return record;
  } catch (const FormatError& error) {
    throw FormatError(get_location() + error.what());
  }

  /// An element of an array may also be a string.
  void parse_text(std::string& text) override try {
    const JsonDocument json = parse_json_record(source_text_, "");
    if (is_array_ && !fields_.is_specified() && json.root().type() == Json::Type::kString) {
      text = json.root().string();
    } else {
      join_text_fields(json.root(), text);
    }
  } catch (const FormatError& error) {
    throw FormatError(get_location() + error.what());
  }

  size_t get_index_in_line() const override { return index_in_line_; }

 private:
  std::string get_location() const {
    const std::string location = stream_.get_location();
    return index_in_line_ == 0 ? location : fmt::format("{}#{}", location, index_in_line_ + 1);
  }

  void join_text_fields(Json record, std::string& text) const {
    text.clear();
    bool has_text = false;
    for (const std::string& field : fields_.text_fields()) {
      const Json value = record[field];
      if (value) append_text_field(text, value.string());
      has_text |= static_cast<bool>(value);
    }
    // `string` throws the error that names the first field.
    if (!has_text) record[fields_.text_fields()[0]].string();
  }

  std::optional<std::string_view> read_line() {
    while (const auto line = stream_.read_line()) {
      if (line->find_first_not_of(" \t") != line->npos) return line;
    }
    return std::nullopt;
  }

  std::optional<std::string_view> read_element() {
    stream_.consume(stream_.skip_whitespace(0));
    if (!is_array_closed_ && stream_.peek_byte(0) == ']') {
      is_array_closed_ = true;
      stream_.consume(stream_.skip_whitespace(1));
    }
    if (is_array_closed_) {
      if (stream_.peek_byte(0) == TextStream::kEnd) return std::nullopt;
      reject_array("text follows the end of the array");
    }
    std::string_view element = stream_.consume(find_element_end() + 1);
    is_array_closed_ = element.back() == ']';
    element.remove_suffix(1);
    index_in_line_ = stream_.line_number() == element_line_number_ ? index_in_line_ + 1 : 0;
    element_line_number_ = stream_.line_number();
    return trim_whitespace(element);
  }

  /// Returns the offset of the next comma or closing bracket of the array itself. The syntax of the
  /// element is checked when it is parsed.
  size_t find_element_end() {
    size_t depth = 0;
    for (size_t offset = 0;; ++offset) {
      const int byte = stream_.peek_byte(offset);
      if (byte == TextStream::kEnd) reject_array("the file ends inside the array");
      if (depth == 0 && (byte == ',' || byte == ']')) return offset;
      if (byte == '"') offset = find_string_end(offset + 1);
      if (byte == '{' || byte == '[') ++depth;
      if (depth > 0 && (byte == '}' || byte == ']')) --depth;
    }
  }

  /// `offset` follows an opening quote.
  size_t find_string_end(size_t offset) {
    for (;; ++offset) {
      offset = stream_.find_byte('"', offset);
      const std::string_view text = stream_.get_lookahead();
      if (offset == text.size()) return offset;
      const size_t backslash_count = offset - 1 - text.find_last_not_of('\\', offset - 1);
      if (backslash_count % 2 == 0) return offset;
    }
  }

  [[noreturn]] void reject_array(std::string_view reason) {
    stream_.consume(0);
    throw_error<FormatError>("{}: not valid JSON ({})", stream_.get_location(), reason);
  }

  TextStream& stream_;
  bool is_array_;
  RecordFields fields_;
  std::string_view source_text_;
  bool is_array_closed_ = false;
  size_t element_line_number_ = 0;
  size_t index_in_line_ = 0;
};

/// Whether the first line can be an object and another line follows. A single object, such as a
/// minified package.json, is not JSON Lines.
bool starts_with_json_lines(TextStream& stream) {
  const size_t line_end = stream.find_byte(stream.line_terminator(), stream.skip_whitespace(0));
  return trim_whitespace(stream.get_lookahead().substr(0, line_end)).ends_with('}') &&
         stream.peek_byte(stream.skip_whitespace(line_end)) != TextStream::kEnd;
}

}  // namespace

std::unique_ptr<RecordReader> create_json_record_reader(TextStream& stream, bool is_array,
                                                        const RecordFields& fields) {
  return std::make_unique<JsonRecordReader>(stream, is_array, fields);
}

void verify_json_records(TextStream& stream, bool is_array, const RecordFields& fields) {
  constexpr size_t kMaxSampledRecordCount = 32;
  const std::string& name = stream.file().name();
  if (!is_array && !starts_with_json_lines(stream))
    throw_error<FormatError>("{} is not an array of records", name);
  JsonRecordReader reader(stream, is_array, fields);
  size_t record_count = 0, object_count = 0, text_count = 0;
  for (; record_count < kMaxSampledRecordCount; ++record_count) {
    const auto text = reader.advance();
    if (!text) break;
    if (!trim_whitespace(*text).ends_with('}')) continue;
    ++object_count;
    const JsonDocument json = parse_json_record(*text, stream.get_location());
    text_count += std::ranges::any_of(fields.text_fields(), [&](const std::string& field) {
      return json[field].type() == Json::Type::kString;
    });
    // Unless the user named the field, at least half of the records so far must have it.
    if (fields.is_specified() ? text_count > 0 : 2 * text_count > record_count) return;
  }
  if (record_count == 0 && fields.is_specified()) return;
  if (object_count == 0) throw_error<FormatError>("{} is not an array of records", name);
  throw_error<MissingField>("{} has no string field {:?} in its first {} records", name,
                            fields.text_fields()[0], record_count);
}

}  // namespace gnomon
