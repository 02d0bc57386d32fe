#include "documents/text_boundaries.h"

#include <unicode/uchar.h>

#include "documents/ascii.h"
#include "tokenizer/unicode.h"

namespace gnomon::documents {
namespace {

/// Bounds the context that a rule examines, which keeps splitting linear.
constexpr size_t kMaxBoundaryContextSize = 8;

bool is_character_boundary(std::string_view text, size_t offset) {
  // A longer run of continuation bytes is invalid UTF-8, and can be split anywhere.
  return !unicode::is_continuation_byte(text[offset]) ||
         (offset >= 3 &&
          std::ranges::all_of(text.substr(offset - 3, 3), unicode::is_continuation_byte));
}

/// Keeps combining marks and joined emoji with their base character.
bool is_grapheme_boundary(std::string_view text, size_t offset) {
  constexpr char32_t kZeroWidthJoiner = 0x200D;
  if (unicode::is_continuation_byte(text[offset])) return false;
  const char32_t next = unicode::decode_character(text, offset).code_point;
  return !unicode::has_property(next, unicode::kMark) && next != kZeroWidthJoiner &&
         unicode::decode_previous_character(text, offset).code_point != kZeroWidthJoiner;
}

bool is_word_boundary(std::string_view text, size_t offset) {
  return unicode::has_property(unicode::decode_character(text, offset).code_point,
                               unicode::kWhitespace);
}

bool is_line_boundary(std::string_view text, size_t offset) { return text[offset] == '\n'; }

bool is_blank_line_boundary(std::string_view text, size_t offset) {
  constexpr size_t kMaxBlankLineSize = 80;
  return text[offset] == '\n' &&
         skip_characters(text.substr(offset + 1, kMaxBlankLineSize), " \t\r").starts_with('\n');
}

bool is_statement_boundary(std::string_view text, size_t offset) {
  return text[offset - 1] == ';' || (text[offset - 1] == ',' && text[offset] == '"');
}

bool is_sentence_terminal(char32_t code_point) {
  if (code_point < 0x80) return code_point == '.' || code_point == '!' || code_point == '?';
  return u_hasBinaryProperty(static_cast<UChar32>(code_point), UCHAR_S_TERM) != 0;
}

/// Quotes, brackets and Markdown emphasis, which stay with the sentence before them.
bool is_closing_punctuation(char32_t code_point) {
  if (code_point < 0x80)
    return std::u32string_view(U"\"')]*_").find(code_point) != std::u32string_view::npos;
  return (U_GET_GC_MASK(static_cast<UChar32>(code_point)) & (U_GC_PE_MASK | U_GC_PF_MASK)) != 0;
}

/// An ASCII terminator needs whitespace after it, unlike those of scripts without spaces.
bool is_terminator_boundary(std::string_view text, size_t offset) {
  if (is_alphanumeric(text[offset - 1]) || unicode::is_continuation_byte(text[offset]))
    return false;
  for (size_t end = offset; end > 0 && offset - end < kMaxBoundaryContextSize;) {
    const auto [code_point, size] = unicode::decode_previous_character(text, end);
    if (is_sentence_terminal(code_point)) {
      if (code_point < 0x80) return is_word_boundary(text, offset);
      const char32_t next = unicode::decode_character(text, offset).code_point;
      return !is_sentence_terminal(next) && !is_closing_punctuation(next);
    }
    if (!is_closing_punctuation(code_point)) break;
    end -= size;
  }
  return false;
}

/// Excludes the periods that probably end an abbreviation or a list number: those before a
/// lower-case word, and those after "J", "Dr" or "12".
bool is_sentence_boundary(std::string_view text, size_t offset) {
  constexpr size_t kMaxAbbreviationSize = 2;
  if (!is_terminator_boundary(text, offset)) return false;
  if (text[offset - 1] != '.') return true;
  if (text[offset] == ' ' && offset + 1 < text.size() && is_lower(text[offset + 1])) return false;
  size_t word_begin = offset - 1;
  while (word_begin > 0 && offset - word_begin < kMaxBoundaryContextSize &&
         is_alphanumeric(text[word_begin - 1]))
    --word_begin;
  const size_t word_size = offset - 1 - word_begin;
  if (word_size == 0 || word_size > kMaxAbbreviationSize || is_lower(text[word_begin])) return true;
  return !is_upper(text[word_begin]) && word_begin > 0 && text[word_begin - 1] != '\n';
}

constexpr BoundaryRule kProseBoundaryRules[] = {
    {is_sentence_boundary, true}, {is_terminator_boundary}, {is_line_boundary},
    {is_word_boundary},           {is_grapheme_boundary},   {is_character_boundary}};
constexpr BoundaryRule kCodeBoundaryRules[] = {
    {is_blank_line_boundary, true}, {is_line_boundary},     {is_statement_boundary, true},
    {is_word_boundary, true},       {is_grapheme_boundary}, {is_character_boundary}};

}  // namespace

std::span<const BoundaryRule> get_boundary_rules(BlockKind kind) {
  return kind == BlockKind::kCode ? kCodeBoundaryRules : kProseBoundaryRules;
}

std::string_view trim_unicode_whitespace(std::string_view text) {
  text.remove_prefix(unicode::count_leading_whitespace_bytes(text));
  text.remove_suffix(unicode::count_trailing_whitespace_bytes(text));
  return text;
}

}  // namespace gnomon::documents
