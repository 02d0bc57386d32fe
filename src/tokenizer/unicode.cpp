#include "tokenizer/unicode.h"

#include <simdutf.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

namespace gnomon::unicode {
namespace {

#include "tokenizer/unicode_tables.inc"

uint8_t find_run_value(std::span<const uint32_t> runs, char32_t code_point) {
  return static_cast<uint8_t>(*std::prev(std::ranges::upper_bound(runs, code_point << 8 | 0xFF)));
}

}  // namespace

constinit const std::array<uint16_t, 0x10000> kBmpProperties = [] {
  std::array<uint16_t, 0x10000> table{};
  uint16_t* entries = table.data();
  for (size_t run_index = 0, code_point = 0; code_point < table.size(); ++run_index) {
    const size_t end = std::min<size_t>(kPropertyRuns[run_index + 1] >> 8, table.size());
    const uint16_t properties = kPropertySets[kPropertyRuns[run_index] & 0xFF];
    while (code_point < end) entries[code_point++] = properties;
  }
  return table;
}();

Character decode_previous_character(std::string_view text, size_t end) {
  size_t start = end - 1;
  while (start > 0 && end - start < 4 && is_continuation_byte(text[start])) --start;
  const Character character = decode_character(text, start);
  return start + character.size == end
             ? character
             : Character{kInvalidByteBase + static_cast<uint8_t>(text[end - 1]), 1};
}

std::string encode_character(char32_t code_point) {
  if (code_point >= kInvalidByteBase) return {static_cast<char>(code_point - kInvalidByteBase)};
  std::array<uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<int32_t>(code_point), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation_byte);
}

size_t get_invalid_subpart_size(std::string_view text) {
  // Find the longest prefix that continuation bytes could complete.
  for (size_t size = std::min<size_t>(text.size(), 3); size > 1; --size) {
    if (decode_character(std::string(text.substr(0, size)) + "\x80\x80", 0).size > size)
      return size;
  }
  return 1;
}

std::string replace_invalid_utf8(std::string_view text) {
  std::string result;
  for (;;) {
    const size_t valid_size = simdutf::validate_utf8_with_errors(text).count;
    result += text.substr(0, valid_size);
    if (valid_size == text.size()) return result;
    result += kReplacementCharacter;
    text.remove_prefix(valid_size + get_invalid_subpart_size(text.substr(valid_size)));
  }
}

uint16_t get_supplementary_properties(char32_t code_point) {
  return code_point < kInvalidByteBase ? kPropertySets[find_run_value(kPropertyRuns, code_point)]
                                       : 0;
}

uint8_t get_script_id(char32_t code_point) {
  return code_point < kInvalidByteBase ? find_run_value(kScriptRuns, code_point) : 0;
}

size_t count_leading_whitespace_bytes(std::string_view text) {
  size_t end = 0;
  while (end < text.size() && has_property(decode_character(text, end).code_point, kWhitespace))
    end += decode_character(text, end).size;
  return end;
}

size_t count_trailing_whitespace_bytes(std::string_view text) {
  size_t start = text.size();
  while (start > 0 &&
         has_property(decode_previous_character(text, start).code_point, kWhitespace)) {
    start -= decode_previous_character(text, start).size;
  }
  return text.size() - start;
}

}  // namespace gnomon::unicode
