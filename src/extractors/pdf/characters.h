#pragma once

#include <unicode/uchar.h>
#include <unicode/uscript.h>

#include <string_view>

namespace gnomon::extractors::pdf {

inline bool is_one_of(char32_t code, std::u32string_view set) { return set.find(code) != set.npos; }
inline bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }
inline bool is_letter(char32_t code) { return u_isalpha(code); }
inline bool is_lowercase(char32_t code) { return u_islower(code); }
inline bool is_mark(char32_t code) {
  return code >= 0x300 && u_charType(code) == U_NON_SPACING_MARK;
}
inline char32_t fold_case(char32_t code) { return u_foldCase(code, U_FOLD_CASE_DEFAULT); }

inline bool is_rtl(char32_t code) {
  if (code < 0x590) return false;
  const UCharDirection direction = u_charDirection(code);
  return direction == U_RIGHT_TO_LEFT || direction == U_RIGHT_TO_LEFT_ARABIC;
}

/// Chinese and Japanese, with their punctuation. Korean separates its words with spaces.
inline bool is_cjk(char32_t code) {
  if (code < 0x2E80) return false;
  const int width = u_getIntPropertyValue(code, UCHAR_EAST_ASIAN_WIDTH);
  UErrorCode error = U_ZERO_ERROR;
  return (width == U_EA_WIDE || width == U_EA_FULLWIDTH) &&
         uscript_getScript(code, &error) != USCRIPT_HANGUL;
}

/// Whether a line can break after `code` with no space between words.
inline bool is_unspaced_script(char32_t code) {
  return is_cjk(code) ||
         (code >= 0xE00 && u_getIntPropertyValue(code, UCHAR_LINE_BREAK) == U_LB_COMPLEX_CONTEXT);
}

inline bool ends_sentence(std::u32string_view text) {
  const size_t last = text.find_last_not_of(U")]\"'’”»」』）");
  return last != text.npos &&
         (u_hasBinaryProperty(text[last], UCHAR_S_TERM) || is_one_of(text[last], U":："));
}

}  // namespace gnomon::extractors::pdf
