#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/text_stream.h"
#include "gnomon/text_reader.h"

namespace gnomon {

inline constexpr std::string_view kDefaultTextField = "text";

/// The fields that the user named. An empty name selects the default.
class RecordFields {
 public:
  RecordFields(const std::optional<std::string>& id_field, std::vector<std::string> text_fields);

  /// Whether any field was named.
  bool is_specified() const { return is_specified_; }
  /// If unset, the id is the optional field "id" or "_id".
  const std::optional<std::string>& id_field() const { return id_field_; }
  /// Never empty.
  const std::vector<std::string>& text_fields() const { return text_fields_; }

 private:
  std::optional<std::string> id_field_;
  std::vector<std::string> text_fields_;
  bool is_specified_;
};

struct Record {
  /// Empty if the record has no id.
  std::string id;
  /// The non-empty text fields, joined by newlines.
  std::string text;
  /// A JSON object with the other fields.
  std::string metadata;
};

/// Thrown for a table or JSON array that is valid, but lacks a field of RecordFields.
class MissingField : public FormatError {
 public:
  using FormatError::FormatError;
};

/// A cursor over the records of a TextStream, which must outlive it. Holds one record at a time.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  /// Moves to the next record and returns its source text, or returns nullopt at the end. The view
  /// is valid until the next call. An Error applies to the whole file.
  virtual std::optional<std::string_view> advance() = 0;
  /// These parse the current record. A FormatError applies only to that record.
  virtual Record parse_record() = 0;
  virtual void parse_text(std::string& text) = 0;
  /// The number of earlier records that start on the same line as the current one.
  virtual size_t get_index_in_line() const { return 0; }

 protected:
  static void append_text_field(std::string& text, std::string_view value) {
    text.append(text.empty() || value.empty() ? "" : "\n").append(value);
  }
};

/// Returns the format that the extension of `path` implies, or kAuto.
TextReader::Format get_record_format(const std::filesystem::path& path);

/// Infers the format from the start of `stream`, without consuming it. Text that is not JSON is
/// kCsv if `fields` is specified, and otherwise kLines.
TextReader::Format detect_record_format(TextStream& stream, const RecordFields& fields);

/// `format` is neither kAuto nor kLines. Throws MissingField if a table's header lacks a field.
std::unique_ptr<RecordReader> create_record_reader(TextStream& stream, TextReader::Format format,
                                                   const RecordFields& fields);

/// Reads the start of `stream`, and throws MissingField or another FormatError unless it holds
/// records with `fields`. `format` is kJson, kCsv or kTsv.
void verify_records(TextStream& stream, TextReader::Format format, const RecordFields& fields);

// The implementations of the two functions above.
std::unique_ptr<RecordReader> create_csv_record_reader(TextStream& stream, char preferred_delimiter,
                                                       const RecordFields& fields);
std::unique_ptr<RecordReader> create_json_record_reader(TextStream& stream, bool is_array,
                                                        const RecordFields& fields);
void verify_json_records(TextStream& stream, bool is_array, const RecordFields& fields);

}  // namespace gnomon
