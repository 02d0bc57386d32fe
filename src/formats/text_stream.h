#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/input_file.h"
#include "formats/text_decoder.h"

namespace gnomon {

struct TextStreamOptions {
  /// Applies to a file that has no byte order mark. Defaults to UTF-8.
  std::optional<std::string> encoding = {};
  /// Whether the content is JSON, whatever the file's extension. See `check_encoding`.
  bool is_json = false;
  /// Whether the user can set `encoding`, so that the error for invalid UTF-8 should name it.
  bool has_encoding_option = true;
  /// The maximum size in bytes of a line or record.
  size_t max_line_size = SIZE_MAX;
  /// Whether a few runs of NUL after the start of the file, as a crash leaves in a log, are read as
  /// one space each. Otherwise any NUL throws BinaryFile.
  bool allows_nul_runs = false;
};

/// The text of a file as UTF-8, with unlimited lookahead. Offsets are relative to the first byte
/// that is not consumed. A returned view is valid until the next non-const call.
class TextStream {
 public:
  static constexpr int kEnd = -1;

  /// The arguments are as in InputFile. Both constructors read the first chunk.
  TextStream(const std::filesystem::path& path, TextStreamOptions options);
  TextStream(int descriptor, const std::filesystem::path& path, TextStreamOptions options);

  /// Consumes a line and returns it without its terminator, or returns nullopt at the end.
  std::optional<std::string_view> read_line();
  /// Consumes and returns `size` buffered bytes. Throws FormatError if they are not valid text.
  std::string_view consume(size_t size);

  /// The buffered bytes that are not consumed. They are not validated yet.
  std::string_view get_lookahead() const {
    return {buffer_.data() + offset_, buffer_.size() - offset_};
  }
  /// Extends the lookahead, or returns false at the end of the file.
  bool fill_buffer();
  /// Returns the byte at `offset`, or kEnd.
  int peek_byte(size_t offset);
  /// Returns the offset of the first `byte` at or after `offset`. If there is none, returns the
  /// size of the lookahead, which then reaches the end of the file or exceeds `max_offset`.
  size_t find_byte(char byte, size_t offset, size_t max_offset = SIZE_MAX);
  /// Returns the offset of the first byte at or after `offset` that is not JSON whitespace.
  size_t skip_whitespace(size_t offset);

  /// LF, or CR if the first chunk has no LF.
  char line_terminator() const { return line_terminator_; }
  /// The 1-based line on which the most recently consumed text starts.
  size_t line_number() const { return line_number_; }
  /// Returns "FILE:LINE" for `line_number()`.
  std::string get_location() const;
  const InputFile& file() const { return file_; }

 private:
  void read_first_chunk();
  /// Appends `encoded_chunk_` to `buffer_`.
  void decode_chunk();
  /// Throws FormatError if the rest of the file is UTF-8 that `decoder_` would change. A format
  /// that specifies UTF-8 is read as such instead. Extends `encoded_chunk_`.
  void check_encoding();
  void replace_nul_runs(size_t start);
  void check_line_size(size_t size) const;
  void validate_text(std::string_view text) const;
  [[noreturn]] void reject_binary_file() const;

  InputFile file_;
  TextStreamOptions options_;
  /// Unset for UTF-8.
  std::optional<TextDecoder> decoder_;
  bool is_encoding_checked_ = false;
  Buffer<char> encoded_chunk_;
  Buffer<char> buffer_;
  size_t offset_ = 0;
  /// The bytes that were consumed and then removed from `buffer_`.
  size_t discarded_size_ = 0;
  bool is_at_end_ = false;
  char line_terminator_ = '\n';
  size_t line_number_ = 0;
  size_t next_line_number_ = 1;
  size_t nul_count_ = 0;
  size_t nul_run_count_ = 0;
  bool is_in_nul_run_ = false;
};

}  // namespace gnomon
