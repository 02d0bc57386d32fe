// The filters are those of ISO 32000-1, 7.4. PDFium decodes each as far as it can, and reports no
// error.

#include "extractors/pdf/stream_verification.h"

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "documents/ascii.h"

namespace gnomon::extractors::pdf {
namespace {

/// NUL is also white space in PDF, but in a stream it is the mark of a lost disk block.
constexpr std::string_view kPdfWhitespace = " \t\n\f\r";

/// Returns the text from the start of the object to the stream's data, or nullopt if the range is
/// not all the data of a stream.
std::optional<std::string_view> find_stream_dictionary(std::string_view file, size_t offset,
                                                       size_t size) {
  constexpr size_t kMaxDictionarySize = 4096;
  std::string_view prefix = file.substr(0, offset);
  if (!prefix.ends_with("stream\n") && !prefix.ends_with("stream\r\n")) return std::nullopt;
  if (!documents::skip_characters(file.substr(offset + size, 16), " \r\n").starts_with("endstream"))
    return std::nullopt;
  prefix.remove_prefix(offset - std::min(offset, kMaxDictionarySize));
  const size_t dictionary_offset = prefix.rfind("obj");
  if (dictionary_offset == prefix.npos) return std::nullopt;
  return prefix.substr(dictionary_offset);
}

bool has_substring(std::string_view text, std::string_view substring) {
  return text.find(substring) != text.npos;
}

/// Returns the value of /Filter from its first name to the end of its array, if it has one.
std::string_view find_filter_names(std::string_view dictionary) {
  constexpr std::string_view kKey = "/Filter";
  const size_t offset = dictionary.find(kKey);
  if (offset == dictionary.npos) return {};
  std::string_view value =
      documents::skip_characters(dictionary.substr(offset + kKey.size()), kPdfWhitespace);
  if (documents::consume_prefix(value, "[")) return value.substr(0, value.find(']'));
  return value.substr(0, value.find('/', 1));
}

std::optional<std::string> decode_ascii85(std::string_view data) {
  constexpr size_t kGroupSize = 5;
  std::string output;
  uint64_t group = 0;
  size_t digit_count = 0;
  const auto append_group = [&](size_t byte_count) {
    for (size_t i = 0; i < byte_count; ++i) output += static_cast<char>(group >> (24 - 8 * i));
    group = digit_count = 0;
  };
  // Only the end marker follows a '~'.
  const size_t end = std::min(data.find('~'), data.size());
  if (data.find_first_not_of("~> \t\n\f\r", end) != data.npos) return std::nullopt;
  for (const char digit : data.substr(0, end)) {
    if (kPdfWhitespace.find(digit) != kPdfWhitespace.npos) continue;
    if (digit == 'z' && digit_count == 0) {
      append_group(4);
      continue;
    }
    if (digit < '!' || digit > 'u') return std::nullopt;
    group = 85 * group + (digit - '!');
    if (group > UINT32_MAX) return std::nullopt;
    if (++digit_count == kGroupSize) append_group(4);
  }
  if (digit_count == 1) return std::nullopt;
  for (size_t i = digit_count; i < kGroupSize; ++i) group = 85 * group + 84;
  if (digit_count > 0) append_group(digit_count - 1);
  return output;
}

std::optional<std::string> decode_ascii_hex(std::string_view data) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  const size_t end = std::min(data.find('>'), data.size());
  if (data.find_first_not_of("> \t\n\f\r", end) != data.npos) return std::nullopt;
  std::string output;
  size_t digit_count = 0;
  for (const char digit : data.substr(0, end)) {
    if (kPdfWhitespace.find(digit) != kPdfWhitespace.npos) continue;
    const size_t value = kDigits.find(documents::to_lower_ascii(digit));
    if (value == kDigits.npos) return std::nullopt;
    if (digit_count++ % 2 == 0) {
      output += static_cast<char>(value << 4);
    } else {
      output.back() = static_cast<char>(output.back() | value);
    }
  }
  return output;
}

bool is_corrupt_flate_data(std::string_view data) {
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) return false;
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(data.data()));
  stream.avail_in = data.size();
  Bytef output[1 << 15];
  int status = Z_OK;
  // The bytes after the most recent block.
  size_t trailer_size = data.size();
  while (status == Z_OK) {
    stream.next_out = output;
    stream.avail_out = sizeof output;
    status = inflate(&stream, Z_BLOCK);
    constexpr int kBlockEndFlag = 128;
    if ((stream.data_type & kBlockEndFlag) != 0) trailer_size = stream.avail_in;
  }
  inflateEnd(&stream);
  // Some writers omit the final block or the checksum, which loses no content.
  constexpr size_t kChecksumSize = 4;
  return status != Z_STREAM_END && trailer_size >= kChecksumSize;
}

/// Whether data follows an end marker, beyond a line ending or padding.
bool has_trailing_data(std::string_view suffix) {
  constexpr size_t kMaxPaddingSize = 4;
  return suffix.size() > kMaxPaddingSize && suffix.find_first_not_of(kPdfWhitespace) != suffix.npos;
}

/// Whether a code is not in the table, or the end code is missing or early.
bool is_corrupt_lzw_data(std::string_view data, bool has_early_change) {
  constexpr uint32_t kClearCode = 256;
  constexpr uint32_t kEndCode = 257;
  constexpr uint32_t kMaxCode = 4095;
  // The largest valid code. Each code after the first adds one entry to the table.
  uint32_t last_code = kEndCode;
  uint32_t bits = 0;
  uint32_t bit_count = 0;
  for (size_t offset = 0; offset < data.size();) {
    bits = bits << 8 | static_cast<uint8_t>(data[offset++]);
    bit_count += 8;
    const uint32_t width =
        std::bit_width(std::min(last_code + (has_early_change ? 1 : 0), kMaxCode));
    if (bit_count < width) continue;
    bit_count -= width;
    const uint32_t code = bits >> bit_count & ((1U << width) - 1);
    if (code == kEndCode) return has_trailing_data(data.substr(offset));
    if (code > last_code) return true;
    last_code = code == kClearCode ? kEndCode : std::min(last_code + 1, kMaxCode);
  }
  return true;
}

/// Whether the last run is truncated, or the end marker is early.
bool is_corrupt_run_length_data(std::string_view data) {
  constexpr uint8_t kEndMarker = 128;
  size_t offset = 0;
  while (offset < data.size()) {
    const auto length = static_cast<uint8_t>(data[offset++]);
    if (length == kEndMarker) return has_trailing_data(data.substr(offset));
    offset += length < kEndMarker ? length + 1 : 1;
  }
  return offset > data.size();
}

/// Page content has no checksum, but only an inline image or a string can hold a long run of NUL.
bool is_corrupt_page_content(std::string_view data) {
  constexpr char kZeros[64] = {};
  const size_t offset = data.find({kZeros, sizeof kZeros});
  if (offset == data.npos || !has_substring(data, "Tf")) return false;
  const std::string_view prefix = data.substr(0, offset);
  const auto is_inside = [&](std::string_view opening, std::string_view closing) {
    const size_t opening_offset = prefix.rfind(opening);
    return opening_offset != prefix.npos && prefix.find(closing, opening_offset) == prefix.npos;
  };
  return !is_inside("ID", "EI") && !prefix.ends_with('(');
}

}  // namespace

bool is_corrupt_text_stream(std::string_view file, size_t offset, size_t size) {
  const std::optional<std::string_view> dictionary = find_stream_dictionary(file, offset, size);
  if (!dictionary || size == 0) return false;
  const auto has_name = [&](std::string_view name) { return has_substring(*dictionary, name); };
  // A form's resources can name "/Image1" or "/ImageC". /Length1 marks a font program.
  if (has_name("/Length1") || (has_name("/Image") && has_name("/Height"))) return false;

  std::string_view data = file.substr(offset, size);
  std::optional<std::string> decoded;
  std::string_view names = find_filter_names(*dictionary);
  while (!(names = documents::skip_characters(names, kPdfWhitespace)).empty()) {
    if (names.starts_with("/FlateDecode")) return is_corrupt_flate_data(data);
    if (names.starts_with("/LZWDecode"))
      return is_corrupt_lzw_data(data, !has_name("/EarlyChange 0"));
    if (names.starts_with("/RunLengthDecode")) return is_corrupt_run_length_data(data);
    if (documents::consume_prefix(names, "/ASCII85Decode")) {
      decoded = decode_ascii85(data);
    } else if (documents::consume_prefix(names, "/ASCIIHexDecode")) {
      decoded = decode_ascii_hex(data);
    } else {
      return false;
    }
    if (!decoded) return true;
    data = *decoded;
  }
  // These keys mark binary data: a compact font, a colour profile, a function or a mesh.
  return !has_name("Type1C") && !has_name("Type0C") && !has_name("/OpenType") && !has_name("/N ") &&
         !has_name("/FunctionType") && !has_name("/ShadingType") && is_corrupt_page_content(data);
}

}  // namespace gnomon::extractors::pdf
