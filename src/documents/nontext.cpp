#include "documents/nontext.h"

#include <algorithm>
#include <array>
#include <bitset>

#include "documents/ascii.h"
#include "tokenizer/unicode.h"

namespace gnomon::documents {
namespace {

/// More than a SHA-512 digest in hexadecimal.
constexpr size_t kMinBlobSize = 200;
/// MIME wraps at 76 columns, PEM at 64 and xxd at 60.
constexpr size_t kMinWrappedLineSize = 60;
constexpr size_t kMinDataUriSize = 64;
constexpr size_t kMaxMediaTypeSize = 100;
constexpr size_t kMaxUrlPrefixSize = 1000;
constexpr std::string_view kUriTerminators = " \t\r\n\"<>)";

/// The standard and URL-safe alphabets, which include the hexadecimal digits.
constexpr std::array<bool, 256> kIsBase64Digit = [] {
  std::array<bool, 256> table{};
  for (const char digit :
       std::string_view("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"))
    table[digit] = true;
  return table;
}();

size_t skip_base64_digits(std::string_view text, size_t offset) {
  while (offset < text.size() && kIsBase64Digit[static_cast<uint8_t>(text[offset])]) ++offset;
  return offset;
}

/// Returns the end of the line break at `offset`, which may be escaped or join string literals.
/// Returns `offset` if there is none.
size_t skip_blob_line_break(std::string_view text, size_t offset) {
  constexpr size_t kMaxLineBreakSize = 64;
  const std::string_view window = text.substr(offset, kMaxLineBreakSize);
  const size_t escape_size = window.starts_with("\\n") ? 2 : 0;
  const std::string_view line_break =
      window.substr(0, window.find_first_not_of(" \t\r\n\"'\\+,", escape_size));
  const auto line_count = std::ranges::count(line_break, '\n');
  return line_count == 1 || (line_count == 0 && escape_size > 0) ? offset + line_break.size()
                                                                 : offset;
}

/// Returns the end of the lines that continue a full line of data that ends at `end`.
size_t skip_wrapped_lines(std::string_view text, size_t end) {
  for (size_t begin = 0; (begin = skip_blob_line_break(text, end)) > end;) {
    const size_t line_end = skip_base64_digits(text, begin);
    if (line_end - begin >= kMinWrappedLineSize) {
      end = line_end;
      continue;
    }
    // The last line is shorter, and is distinguished from a word by its end and its size.
    const char next = line_end < text.size() ? text[line_end] : '\n';
    const bool is_last_line = next == '=' || (line_end > begin && (line_end - begin) % 4 == 0 &&
                                              (next == '\n' || next == '"' || next == '\\'));
    return is_last_line ? line_end : end;
  }
  return end;
}

/// Distinguishes encoded data from paths, identifiers and repetitive text by its alphabet.
bool is_encoded_data(std::string_view run) {
  std::bitset<256> alphabet;
  size_t upper_count = 0;
  size_t lower_count = 0;
  size_t hex_letter_count = 0;
  for (const char byte : run) {
    if (!is_alphanumeric(byte)) continue;
    alphabet.set(static_cast<uint8_t>(byte));
    upper_count += is_upper(byte) ? 1 : 0;
    lower_count += is_lower(byte) ? 1 : 0;
    hex_letter_count += to_lower_ascii(byte) >= 'a' && to_lower_ascii(byte) <= 'f' ? 1 : 0;
  }
  if (hex_letter_count == upper_count + lower_count)
    return hex_letter_count > 0 && alphabet.count() >= 12 && run.find('-') == run.npos;
  return alphabet.count() >= 24 && upper_count * 4 >= run.size() && lower_count * 16 >= run.size();
}

bool is_inside_url(std::string_view text, size_t offset) {
  // The run itself may start with the slashes of "://".
  const size_t begin = offset - std::min(offset, kMaxUrlPrefixSize);
  std::string_view prefix = text.substr(begin, offset + 2 - begin);
  prefix.remove_prefix(prefix.find_last_of(kUriTerminators) + 1);
  return prefix.find("://") != prefix.npos;
}

/// Returns the end of the data: URI at `begin`, or `begin` if there is none or it is short.
size_t skip_data_uri(std::string_view text, size_t begin) {
  std::string_view header = text.substr(begin, kMaxMediaTypeSize);
  if (!consume_prefix(header, "data:")) return begin;
  const size_t type_size = header.find(',');
  if (type_size == header.npos || header.find('/') > type_size ||
      header.find_first_of(" \n'{(") < type_size)
    return begin;
  const size_t end = header.substr(0, type_size).ends_with(";base64")
                         ? skip_base64_digits(text, header.data() + type_size + 1 - text.data())
                         : std::min(text.find_first_of(kUriTerminators, begin), text.size());
  return end - begin >= kMinDataUriSize ? skip_wrapped_lines(text, end) : begin;
}

}  // namespace

std::optional<std::string_view> find_blob(std::string_view text) {
  for (size_t begin = 0; begin < text.size();) {
    size_t end = skip_base64_digits(text, begin);
    bool is_blob = false;
    if (end - begin >= kMinWrappedLineSize) {
      end = skip_wrapped_lines(text, end);
      is_blob = end - begin >= kMinBlobSize && is_encoded_data(text.substr(begin, end - begin)) &&
                !is_inside_url(text, begin);
    } else if (end < text.size() && text[end] == ':') {
      const size_t uri_end = skip_data_uri(text, begin);
      is_blob = uri_end > begin;
      end = std::max(end, uri_end);
    }
    if (is_blob) return text.substr(begin, text.find_first_not_of("=\"')>;,", end) - begin);
    begin = end + 1;
  }
  return std::nullopt;
}

bool is_separator(std::string_view text) {
  size_t count = 0;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code_point, size] = unicode::decode_character(text, offset);
    offset += size;
    if (unicode::has_property(code_point, unicode::kWhitespace)) continue;
    const bool is_box_drawing = code_point >= U'─' && code_point <= U'▟';
    if (!is_box_drawing && std::u32string_view(U"-=_*~#+./|^–—―·•").find(code_point) == text.npos)
      return false;
    ++count;
  }
  return count >= 3;
}

}  // namespace gnomon::documents
