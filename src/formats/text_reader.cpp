#include "gnomon/text_reader.h"

#include "core/errors.h"
#include "formats/record_reader.h"

namespace gnomon {

struct TextReader::State {
  State(const std::filesystem::path& path, const Options& options)
      : stream(path, {.encoding = options.encoding,
                      .is_json = options.format == Format::kJson ||
                                 options.format == Format::kJsonLines}) {}

  TextStream stream;
  /// Null for Format::kLines.
  std::unique_ptr<RecordReader> records;
  std::string text;
};

bool is_json_lines(const std::filesystem::path& path) {
  return get_record_format(path) == TextReader::Format::kJsonLines;
}

TextReader::TextReader(const std::filesystem::path& path, Format format)
    : TextReader(path, Options{.format = format}) {}

TextReader::TextReader(const std::filesystem::path& path, const Options& options) {
  const RecordFields fields(std::nullopt, options.text_fields);
  if (options.format == Format::kLines && fields.is_specified())
    throw InvalidArgument(
        "--text-field (text_fields in a program) does not apply to --format lines");
  state_ = std::make_unique<State>(path, options);
  Format format = options.format == Format::kAuto ? get_record_format(path) : options.format;
  if (format == Format::kAuto) format = detect_record_format(state_->stream, fields);
  if (format == Format::kLines) return;
  try {
    state_->records = create_record_reader(state_->stream, format, fields);
  } catch (const MissingField& error) {
    throw_error<FormatError>(
        "{}. Select a column with --text-field, or read whole lines with --format lines",
        error.what());
  }
}

TextReader::~TextReader() = default;

std::optional<std::string_view> TextReader::next() {
  auto& [stream, records, text] = *state_;
  if (!records) return stream.read_line();
  if (!records->advance()) return std::nullopt;
  records->parse_text(text);
  return text;
}

}  // namespace gnomon
