#include "keywords/word_splitter.h"

#include <algorithm>

#include "core/bytes.h"
#include "tokenizer/unicode.h"

namespace gnomon::keywords {
namespace {

using enum GraphemeClass;

bool is_letter(GraphemeClass type) { return type >= kUppercase && type <= kCaseless; }
bool is_alphanumeric(GraphemeClass type) { return type == kDigit || is_letter(type); }
bool uses_ngrams(GraphemeClass type) { return type >= kHan; }

/// Returns the grapheme count of the prefix that approximates a stem in the script of `letter`, or
/// 0. The prefixes raise nDCG@10 on XQuAD from 0.87 to 0.95 in Russian and from 0.95 to 0.96 in
/// Hindi.
size_t get_prefix_length(char32_t letter) {
  if (letter >= 0x400 && letter <= 0x52F) return 5;  // Cyrillic
  if (letter >= 0x900 && letter <= 0x97F) return 3;  // Devanagari
  return 0;
}

}  // namespace

const std::vector<Token>& WordSplitter::split_text(std::string_view text, bool is_query) {
  is_query_ = is_query;
  graphemes_ = normalizer_.normalize_text(text);
  tokens_.clear();
  for (size_t position = 0; position < graphemes_.size();) {
    if (uses_ngrams(get_type(position))) {
      position = split_ngrams(position);
    } else if (is_alphanumeric(get_type(position))) {
      const size_t end = split_unit(Level::kDottedName, position);
      add_versions(position, end);
      position = end;
    } else {
      ++position;
    }
  }
  return tokens_;
}

/// Adds every bigram, and each grapheme that can be a whole word: a Han character, the syllable
/// before a Korean particle, or a Southeast Asian consonant with a vowel or tone mark.
size_t WordSplitter::split_ngrams(size_t begin) {
  for (size_t position = begin;; ++position) {
    const GraphemeClass type = get_type(position);
    const bool is_last = !uses_ngrams(get_type(position + 1));
    if (type == kHan || (position == begin && (is_last || type == kHangul)) ||
        (type == kSoutheastAsian && graphemes_[position].has_marks))
      add_token(position, position + 1);
    if (is_last) return position + 1;
    add_token(position, position + 2);
  }
}

size_t WordSplitter::split_unit(Level level, size_t begin) {
  if (level == Level::kPart) return split_part(begin);
  const auto inner_level = static_cast<Level>(static_cast<int>(level) - 1);
  const size_t first_end = split_unit(inner_level, begin);
  size_t end = first_end;
  for (size_t previous_begin = begin; const auto next = find_next_unit(level, end);) {
    end = split_unit(inner_level, *next);
    // Two adjacent parts may be a name, as "GitHub" is in "useGitHubToken".
    if (level == Level::kWord && (previous_begin != begin || is_alphanumeric(get_type(end))))
      add_token(previous_begin, end);
    previous_begin = *next;
  }
  if (end != first_end) add_token(begin, end);
  return end;
}

size_t WordSplitter::split_part(size_t begin) {
  size_t end = begin + 1;
  while (is_alphanumeric(get_type(end)) && !is_part_boundary(end)) ++end;
  if (end == begin + 1 && is_letter(get_type(begin))) {
    // "C++", "C#" and "F#" are not the letter alone.
    const size_t suffix_length =
        get_base(end) == '#' ? 1 : (get_base(end) == '+' && get_base(end + 1) == '+' ? 2 : 0);
    if (!is_letter(get_type(end + suffix_length))) end += suffix_length;
  }
  add_token(begin, end);
  add_prefix(begin, end);
  return end;
}

std::optional<size_t> WordSplitter::find_next_unit(Level level, size_t position) const {
  if (level == Level::kDottedName && get_base(position++) != '.') return std::nullopt;
  if (level == Level::kIdentifier && get_base(position) == '-') {
    ++position;
  } else if (level != Level::kWord) {
    while (get_base(position) == '_') ++position;
  }
  return is_alphanumeric(get_type(position)) ? std::optional(position) : std::nullopt;
}

/// The minimum lengths keep "URLs", "x86", "2nd" and most of a hexadecimal hash whole.
bool WordSplitter::is_part_boundary(size_t position) const {
  const auto has_three_letters = [&](size_t first) {
    return is_letter(get_type(first)) && is_letter(get_type(first + 1)) &&
           is_letter(get_type(first + 2));
  };
  const GraphemeClass previous = get_type(position - 1), current = get_type(position);
  if (current == kDigit) return !is_query_ && has_three_letters(position - 3);
  if (previous == kDigit) return has_three_letters(position);
  if (current != kUppercase) return false;
  return previous == kLowercase ||
         (get_type(position + 1) == kLowercase && get_type(position + 2) == kLowercase);
}

/// Adds "1.2.3" for a longer name such as "v1.2.3" or "app-1.2.3.zip".
void WordSplitter::add_versions(size_t begin, size_t end) {
  for (size_t position = begin; position < end; ++position) {
    const size_t first = position;
    bool has_period = false;
    while (get_type(position) == kDigit) {
      const bool is_period = get_base(position + 1) == '.' && get_type(position + 2) == kDigit;
      has_period |= is_period;
      position += is_period ? 2 : 1;
    }
    if (has_period && (first != begin || position != end)) add_token(first, position);
  }
}

/// The prefix ends before the marks of its last grapheme, which may be an inflection. Its token has
/// the range of the whole part.
void WordSplitter::add_prefix(size_t begin, size_t end) {
  const size_t length = get_prefix_length(get_base(begin));
  if (length == 0 || !is_letter(get_type(begin)) || end - begin < length) return;
  word_.clear();
  for (size_t position = begin; position + 1 < begin + length; ++position)
    word_ += normalizer_.get_output(position);
  word_ += unicode::encode_character(get_base(begin + length - 1));
  Token token = tokens_.back();
  if (const Term term = hash_bytes(word_); std::exchange(token.term, term) != term)
    tokens_.push_back(token);
}

/// Omits the separators that do not stand between digits, so that "max_retry", "maxRetry" and
/// "max-retry" are one term, but "1.2" and "12" are two.
void WordSplitter::add_token(size_t begin, size_t end) {
  word_.clear();
  for (size_t position = begin; position < end; ++position) {
    const char32_t base = get_base(position);
    const bool is_joiner = base == '_' || base == '-' || base == '.';
    if (!is_joiner || (get_type(position - 1) == kDigit && get_type(position + 1) == kDigit))
      word_ += normalizer_.get_output(position);
  }
  if (word_.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") == word_.npos)
    stemmer_.stem_word(word_);
  tokens_.push_back({hash_bytes(word_), graphemes_[begin].begin, graphemes_[end - 1].end});
}

GraphemeClass WordSplitter::get_type(size_t position) const {
  return position < graphemes_.size() ? graphemes_[position].type : kSeparator;
}

char32_t WordSplitter::get_base(size_t position) const {
  return position < graphemes_.size() ? graphemes_[position].base : U' ';
}

}  // namespace gnomon::keywords
