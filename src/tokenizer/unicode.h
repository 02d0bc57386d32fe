#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

/// UTF-8 decoding and character properties that match Hugging Face `tokenizers`. Each property
/// follows the Unicode version of the library that `tokenizers` uses for it.
namespace gnomon::unicode {

enum Property : uint16_t {
  kWhitespace = 1 << 0,    ///< \s
  kUpper = 1 << 1,         ///< A letter that is not lower case.
  kLower = 1 << 2,         ///< A letter that is not upper or title case.
  kNumber = 1 << 3,        ///< \p{N}
  kMark = 1 << 4,          ///< \p{M}
  kPunctuation = 1 << 5,   ///< For BertPreTokenizer and Punctuation.
  kControl = 1 << 6,       ///< Removed by BertNormalizer's clean_text.
  kAccent = 1 << 7,        ///< Removed by BertNormalizer's strip_accents.
  kCombining = 1 << 8,     ///< Removed by StripAccents.
  kWord = 1 << 9,          ///< \w, for the Whitespace pre-tokenizer and single_word.
  kDigit = 1 << 10,        ///< For the Digits pre-tokenizer.
  kNormalizable = 1 << 11  ///< Has a decomposition or a combining class in Unicode 9.
};

/// An invalid UTF-8 byte decodes to kInvalidByteBase + byte, which has no properties.
inline constexpr char32_t kInvalidByteBase = 0x110000;
inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

struct Character {
  char32_t code_point;
  uint32_t size;
};

constexpr bool is_ascii_letter(char32_t code_point) {
  return (code_point | 32) >= 'a' && (code_point | 32) <= 'z';
}
constexpr bool is_continuation_byte(char get_byte) { return (get_byte & 0xC0) == 0x80; }

/// Decodes the character that starts at `text[offset]`. Inline, since every stage's inner loop
/// calls it.
inline Character decode_character(std::string_view text, size_t offset) {
  const auto get_byte = [&](size_t i) -> char32_t {
    return static_cast<uint8_t>(text[offset + i]);
  };
  const auto continues_at = [&](size_t i) { return is_continuation_byte(text[offset + i]); };
  const char32_t lead = get_byte(0);
  if (lead < 0x80) return {lead, 1};
  const size_t remaining_size = text.size() - offset;
  if (lead < 0xE0) {
    if (lead >= 0xC2 && remaining_size >= 2 && continues_at(1))
      return {(lead & 31) << 6 | (get_byte(1) & 63), 2};
  } else if (lead < 0xF0) {
    if (remaining_size >= 3 && continues_at(1) && continues_at(2)) {
      const char32_t code_point = (lead & 15) << 12 | (get_byte(1) & 63) << 6 | (get_byte(2) & 63);
      if (code_point >= 0x800 && code_point >> 11 != 0xD800 >> 11) return {code_point, 3};
    }
  } else if (lead < 0xF5 && remaining_size >= 4 && continues_at(1) && continues_at(2) &&
             continues_at(3)) {
    const char32_t code_point =
        (lead & 7) << 18 | (get_byte(1) & 63) << 12 | (get_byte(2) & 63) << 6 | (get_byte(3) & 63);
    if (code_point >= 0x10000 && code_point < kInvalidByteBase) return {code_point, 4};
  }
  return {kInvalidByteBase + lead, 1};
}

/// Decodes the character whose last byte is `text[end - 1]`.
Character decode_previous_character(std::string_view text, size_t end);
/// The inverse of `decode_character`, including for invalid bytes.
std::string encode_character(char32_t code_point);
size_t count_characters(std::string_view text);

/// Returns the size of the maximal invalid subpart at the start of `text`.
size_t get_invalid_subpart_size(std::string_view text);
/// Returns `text` with each maximal invalid subpart replaced by one U+FFFD.
std::string replace_invalid_utf8(std::string_view text);

/// The Property bits of each code point in the Basic Multilingual Plane.
extern const std::array<uint16_t, 0x10000> kBmpProperties;
uint16_t get_supplementary_properties(char32_t code_point);

inline uint16_t get_properties(char32_t code_point) {
  return code_point < kBmpProperties.size() ? kBmpProperties[code_point]
                                            : get_supplementary_properties(code_point);
}
inline bool has_property(char32_t code_point, unsigned property_mask) {
  return (get_properties(code_point) & property_mask) != 0;
}
/// Returns an arbitrary id for the script, or 0 for a character that belongs to any script.
uint8_t get_script_id(char32_t code_point);

/// These return the size of the whitespace run at the start or the end of `text`.
size_t count_leading_whitespace_bytes(std::string_view text);
size_t count_trailing_whitespace_bytes(std::string_view text);

}  // namespace gnomon::unicode
