#include "documents/record_extractor.h"

#include "core/errors.h"
#include "documents/source_reader.h"
#include "formats/json_record.h"
#include "formats/record_reader.h"

namespace gnomon::documents {
namespace {

using RecordFormat = TextReader::Format;

RecordFields get_record_fields(const ReadOptions& options) {
  return {options.id_field, options.text_fields};
}

bool is_table_format(RecordFormat format) {
  return format == RecordFormat::kCsv || format == RecordFormat::kTsv;
}

bool is_unseekable_source(const SourceFile& file) {
  std::error_code ignored;
  return file.is_explicit &&
         (file.path == "-" || !std::filesystem::is_regular_file(file.path, ignored));
}

/// Whether the file is read as records regardless of its content. A pipe cannot be examined first.
bool requires_records(const SourceFile& file, RecordFormat format, const RecordFields& fields) {
  return format == RecordFormat::kJsonLines ||
         (fields.is_specified() && is_unseekable_source(file));
}

bool contains_records(const SourceFile& file, RecordFormat format, const ReadOptions& options) {
  const RecordFields fields = get_record_fields(options);
  if (requires_records(file, format, fields)) return true;
  const bool is_candidate =
      format == RecordFormat::kJson || (is_table_format(format) && fields.is_specified());
  if (!is_candidate || is_unseekable_source(file)) return false;
  try {
    verify_records(*open_source(file, options.encoding), format, fields);
    return true;
  } catch (const MissingField&) {
    return false;
  } catch (const FormatError&) {
    if (is_table_format(format)) throw;
    return false;
  }
}

bool is_export_record(std::string_view text) {
  return text.find(fmt::format(",\"{}\":", kExportVersionKey)) != text.npos;
}

/// Each record is one document.
class RecordExtractor final : public Extractor {
 public:
  RecordExtractor(const SourceFile& file, RecordFormat format, const ReadOptions& options)
      : stream_(open_source(file, options.encoding)),
        is_explicit_(file.is_explicit),
        accepts_any_line_(options.accepts_any_line) {
    const RecordFields fields = get_record_fields(options);
    if (format == RecordFormat::kAuto) format = detect_record_format(*stream_, fields);
    records_ = create_record_reader(*stream_, format, fields);
  }

  bool advance() override {
    const auto text = records_->advance();
    source_text_ = text.value_or("");
    // Its records would take the ids of the files beside it.
    if (!is_explicit_ && std::exchange(is_first_record_, false) && is_export_record(source_text_)) {
      throw_error<FormatError>("{} is a collection's export; pass the file itself to read it",
                               stream_->get_location());
    }
    return text.has_value();
  }

  SourceDocument extract_document() override {
    if (!is_explicit_ && contains_private_key(source_text_))
      throw_error<PrivateKeyFile>("{} contains a private key", stream_->get_location());
    const int64_t position =
        make_record_position(stream_->line_number(), records_->get_index_in_line());
    try {
      auto [id, text, metadata] = records_->parse_record();
      return {{std::move(id), std::move(text), std::move(metadata)}, position};
    } catch (const FormatError&) {
      if (!accepts_any_line_) throw;
      std::string text(source_text_);
      decode_string_escapes(text);
      return {{"", std::move(text), "{}"}, position};
    }
  }

  size_t get_consumed_size() const override { return stream_->file().read_size(); }

 private:
  std::unique_ptr<TextStream> stream_;
  std::unique_ptr<RecordReader> records_;
  bool is_explicit_;
  bool accepts_any_line_;
  bool is_first_record_ = true;
  std::string_view source_text_;
};

}  // namespace

std::unique_ptr<Extractor> create_record_extractor(const SourceFile& file,
                                                   const ReadOptions& options) {
  const RecordFormat format = get_record_format(file.path);
  if (contains_records(file, format, options))
    return std::make_unique<RecordExtractor>(file, format, options);
  return is_table_format(format) ? create_table_extractor(file, options) : nullptr;
}

void RecordFieldValidator::add_file(const SourceFile& file, const ReadOptions& options) {
  const RecordFields fields = get_record_fields(options);
  const RecordFormat format = get_record_format(file.path);
  const bool must_match = file.is_explicit && is_table_format(format);
  has_discovered_file_ |= !file.is_explicit;
  if (has_match_ && !must_match) return;
  if (requires_records(file, format, fields)) {
    has_match_ = true;
  } else if (format == RecordFormat::kAuto) {
    other_error_ = file.path.native() + " is not a CSV, TSV, JSON or JSON Lines file";
  } else {
    try {
      verify_records(*open_source(file, options.encoding), format, fields);
      has_match_ = true;
    } catch (const MissingField& error) {
      if (must_match) throw InvalidArgument(error.what());
      if (missing_field_error_.empty()) missing_field_error_ = error.what();
    } catch (const Error& error) {
      if (must_match) throw;
      other_error_ = error.what();
    }
  }
}

void RecordFieldValidator::finish() const {
  if (has_match_) return;
  if (missing_field_error_.empty() && (has_discovered_file_ || other_error_.empty())) return;
  throw_error<InvalidArgument>(
      "no file matches --text-field and --id-field (text_field and id_field in a program): {}",
      missing_field_error_.empty() ? other_error_ : missing_field_error_);
}

void validate_read_options(const ReadOptions& options, std::span<const SourceFile> files) {
  if (options.encoding) validate_encoding(*options.encoding);
  if (!get_record_fields(options).is_specified()) return;
  RecordFieldValidator validator;
  for (const SourceFile& file : files) validator.add_file(file, options);
  validator.finish();
}

}  // namespace gnomon::documents
