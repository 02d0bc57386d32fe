#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/error.h"
#include "gnomon/export.h"
#include "gnomon/tokens.h"

namespace gnomon {

/// Thrown for a file that contains NUL characters.
class GNOMON_API BinaryFile : public FormatError {
 public:
  using FormatError::FormatError;
};

/// Passed to FileSearchOptions::on_skip for a file in a directory that contains a private key.
class GNOMON_API PrivateKeyFile : public FormatError {
 public:
  using FormatError::FormatError;
};

/// Reads a text file line by line, with memory proportional to its longest line. The encoding is
/// UTF-8, or that of a byte order mark, and gzip data is decompressed. Lines end in LF or CRLF, or
/// in CR in a file without LF. Invalid text throws a FormatError that names the line, and a NUL
/// character throws BinaryFile. Not thread-safe.
class GNOMON_API LineReader {
 public:
  /// The path "-" is standard input. A line of more than `max_line_size` bytes throws FormatError.
  explicit LineReader(const std::filesystem::path& path, size_t max_line_size = SIZE_MAX);
  /// Takes ownership of `descriptor`. `name` identifies the file in error messages.
  LineReader(int descriptor, const std::filesystem::path& name, size_t max_line_size = SIZE_MAX);
  ~LineReader();

  /// Returns the next line as UTF-8, without its terminator, or std::nullopt at the end of the
  /// file. The view is valid until the next call.
  std::optional<std::string_view> next();
  /// Returns "FILE:LINE" for the most recently returned line.
  std::string where() const;

 private:
  struct GNOMON_PRIVATE State;
  std::unique_ptr<State> state_;
};

/// Returns whether the extension of `path` is .jsonl or .ndjson, ignoring case and a final .gz.
GNOMON_API bool is_json_lines(const std::filesystem::path& path);

/// Throws InvalidArgument unless `encoding` names a text encoding, such as "windows-1252".
GNOMON_API void validate_encoding(const std::string& encoding);

/// Reads one text per line or per record, with memory proportional to the longest one. The file is
/// decoded as in LineReader. Not thread-safe.
class GNOMON_API TextReader {
 public:
  enum class Format {
    /// The format of the extension. Without one: JSON if the file starts with an object or an array
    /// of records, otherwise CSV if `text_fields` is set, and otherwise lines.
    kAuto,
    kLines,      ///< Every line is a text, including blank lines.
    kJsonLines,  ///< Blank lines are skipped.
    kJson,       ///< An array of records or of strings, or JSON Lines.
    kCsv,        ///< A header and one record per row. Empty rows are skipped.
    kTsv,        ///< As kCsv, but tab is the preferred delimiter.
  };
  struct Options {
    Format format = Format::kAuto;
    /// As in ExtractOptions.
    std::vector<std::string> text_fields = {};
    std::optional<std::string> encoding = {};
  };

  explicit TextReader(const std::filesystem::path& path, Format format = Format::kAuto);
  TextReader(const std::filesystem::path& path, const Options& options);
  ~TextReader();

  /// Returns the next text, or std::nullopt at the end of the file. The view is valid until the
  /// next call.
  std::optional<std::string_view> next();

 private:
  struct GNOMON_PRIVATE State;
  std::unique_ptr<State> state_;
};

/// Parses a JSON array of token ids, such as "[101, 7632]". Otherwise throws a FormatError whose
/// message starts with `location`.
GNOMON_API std::vector<TokenId> parse_token_ids(std::string_view json, const std::string& location);

}  // namespace gnomon
