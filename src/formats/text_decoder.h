#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/buffer.h"

struct UConverter;

namespace gnomon {

/// Converts a stream to UTF-8 with ICU. An invalid sequence becomes the byte 0xFF, so the caller
/// locates it by validating the output.
class TextDecoder {
 public:
  /// Throws InvalidArgument if ICU has no converter named `encoding`.
  explicit TextDecoder(const std::string& encoding);

  bool is_utf8() const;
  /// Whether ASCII text has the same bytes in this encoding. It does not in UTF-16 or EBCDIC.
  bool is_ascii_compatible() const { return is_ascii_compatible_; }
  /// Whether `bytes` is UTF-8 text that this decoder would change. Unless `is_complete`, its last
  /// character may be truncated.
  bool conflicts_with_utf8(std::string_view bytes, bool is_complete = true) const;
  /// Appends to `output`. A character may span chunks; an empty `chunk` ends the stream.
  void decode_chunk(std::string_view chunk, Buffer<char>& output);

 private:
  using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;
  static Converter open_converter(const std::string& encoding);

  Converter source_;
  Converter target_;
  bool is_ascii_compatible_ = true;
};

/// Returns the error message, without a file name, for content that `conflicts_with_utf8`.
std::string describe_encoding_conflict(std::string_view encoding);

}  // namespace gnomon
