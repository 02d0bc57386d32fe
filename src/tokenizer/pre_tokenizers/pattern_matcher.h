#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tokenizer/pre_tokenizers/builtin_patterns.h"
#include "tokenizer/pre_tokenizers/scanner.h"

namespace gnomon::tokenizer {

/// A scalar matcher for a built-in pattern, over byte classes. It handles every input, and is the
/// fallback where a scanner's bit operations are insufficient.
template <BuiltinPattern::Family kFamily>
class PatternMatcher {
 public:
  PatternMatcher(std::string_view text, const uint8_t* classes) : text_(text), classes_(classes) {}

  /// Returns the end offset of the word that starts at `offset`.
  size_t match_word(size_t offset) const {
    if constexpr (kFamily != kO200k) {
      if (const size_t end = match_contraction(offset); end > offset) return end;
    }
    const size_t body_offset = offset + (text_[offset] == ' ' ? 1 : 0);
    if constexpr (kFamily == kGpt2) {
      if (has_class(body_offset, kLetter)) return skip_class(body_offset, kLetter);
      if (has_class(body_offset, unicode::kNumber))
        return skip_class(body_offset, unicode::kNumber);
    } else {
      if (const size_t end = match_letters(offset); end > offset) return end;
      if (has_class(offset, unicode::kNumber)) return match_digits(offset);
    }
    return has_class(body_offset, kNotSymbol) ? match_whitespace(offset)
                                              : match_symbols(body_offset);
  }

 private:
  using enum BuiltinPattern::Family;
  static constexpr unsigned kLetter = unicode::kUpper | unicode::kLower;
  static constexpr unsigned kNotSymbol =
      kLetter | unicode::kNumber | unicode::kWhitespace | kPastEnd;

  bool has_class(size_t offset, unsigned class_mask) const {
    return (classes_[offset] & class_mask) != 0;
  }
  bool is_newline(size_t offset) const {
    return offset < text_.size() && (text_[offset] == '\n' || text_[offset] == '\r');
  }
  size_t skip_class(size_t offset, unsigned class_mask) const {
    while (has_class(offset, class_mask)) ++offset;
    return offset;
  }
  size_t skip_character(size_t offset) const { return skip_class(offset + 1, kContinuation); }

  size_t match_contraction(size_t offset) const {
    if (offset + 1 >= text_.size() || text_[offset] != '\'') return offset;
    constexpr int kCaseFoldBit = kFamily == kGpt2 ? 0 : 32;
    const int first_byte = text_[offset + 1] | kCaseFoldBit;
    const int second_byte = offset + 2 < text_.size() ? text_[offset + 2] | kCaseFoldBit : 0;
    if (first_byte == 's' || first_byte == 't' || first_byte == 'm' || first_byte == 'd')
      return offset + 2;
    const bool is_long_s = kFamily != kGpt2 && text_.substr(offset + 1).starts_with("\u017F");
    const bool has_two_letters =
        first_byte == 'l' ? second_byte == 'l'
                          : (first_byte == 'r' || first_byte == 'v') && second_byte == 'e';
    return is_long_s || has_two_letters ? offset + 3 : offset;
  }

  /// Matches letters, optionally preceded by one other character.
  size_t match_letters(size_t offset) const {
    const size_t body_offset = has_class(offset, kLetter | unicode::kNumber) || is_newline(offset)
                                   ? offset
                                   : skip_character(offset);
    if constexpr (kFamily != kO200k)
      return has_class(body_offset, kLetter) ? skip_class(body_offset, kLetter) : offset;
    for (const size_t start : {body_offset, offset}) {
      if (const size_t end = match_lowercase_terminated(start); end > start)
        return match_contraction(end);
    }
    return has_class(body_offset, unicode::kUpper)
               ? match_contraction(skip_class(body_offset, unicode::kUpper))
               : offset;
  }

  /// Matches Upper* Lower+, where marks and caseless letters belong to both classes.
  size_t match_lowercase_terminated(size_t start) const {
    constexpr unsigned kLowerOrMark = unicode::kLower | unicode::kMark;
    size_t end = skip_class(start, unicode::kUpper | unicode::kMark);
    if (has_class(end, kLowerOrMark)) return skip_class(end, kLowerOrMark);
    while (end > start && !has_class(end - 1, kLowerOrMark)) --end;
    return end;
  }

  size_t match_digits(size_t offset) const {
    for (int remaining_count = kFamily == kQwen2 ? 1 : 3;
         remaining_count > 0 && has_class(offset, unicode::kNumber); --remaining_count)
      offset = skip_character(offset);
    return offset;
  }

  size_t match_symbols(size_t offset) const {
    while (!has_class(offset, kNotSymbol)) ++offset;
    if constexpr (kFamily == kGpt2) return offset;
    while (is_newline(offset) ||
           (kFamily == kO200k && offset < text_.size() && text_[offset] == '/'))
      ++offset;
    return offset;
  }

  size_t match_whitespace(size_t offset) const {
    const size_t end = skip_class(offset, unicode::kWhitespace);
    if (kFamily == kCl100k && end == text_.size()) return end;
    for (size_t newline_end = end; kFamily != kGpt2 && newline_end > offset; --newline_end) {
      if (is_newline(newline_end - 1)) return newline_end;
    }
    size_t last_character_offset = end - 1;
    while (has_class(last_character_offset, kContinuation)) --last_character_offset;
    return end == text_.size() || last_character_offset == offset ? end : last_character_offset;
  }

  std::string_view text_;
  const uint8_t* classes_;
};

}  // namespace gnomon::tokenizer
