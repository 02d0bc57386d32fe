#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "documents/code/lexer.h"

namespace gnomon::documents::code {

/// The tokens of a source text. An index past the end refers to a kEndToken.
class TokenSequence {
 public:
  /// Bounds each search ahead, which keeps parsing linear.
  static constexpr size_t kMaxLookahead = 64;

  TokenSequence(std::string_view text, const Language& language)
      : text_(text), tokens_(tokenize_code(text, language)) {}

  size_t size() const { return tokens_.size() - 1; }
  const Token& operator[](size_t index) const { return tokens_[std::min(index, size())]; }
  char get_kind(size_t index) const { return (*this)[index].kind; }
  /// Whether the token's kind is one of `kinds`.
  bool has_kind(size_t index, std::string_view kinds) const {
    return std::ranges::find(kinds, get_kind(index)) != kinds.end();
  }
  bool has_kind(size_t index, std::initializer_list<char> kinds) const {
    return has_kind(index, std::string_view(kinds.begin(), kinds.size()));
  }
  bool is_word(size_t index) const { return get_kind(index) == kWordToken; }
  bool is_word(size_t index, std::string_view word_list) const {
    return is_word(index) && contains_word(word_list, get_text(index));
  }
  /// Whether nothing separates the token from the previous one.
  bool is_attached(size_t index) const { return (*this)[index - 1].end == (*this)[index].begin; }

  std::string_view get_text(size_t index) const { return get_text(index, index); }
  std::string_view get_text(size_t first_index, size_t last_index) const {
    const size_t begin = (*this)[first_index].begin;
    return text_.substr(begin, (*this)[last_index].end - begin);
  }

  /// Returns the index after the token, or after its counterpart if it is an opening bracket.
  size_t skip_group(size_t index) const {
    const size_t match_index = (*this)[index].match_index;
    return (match_index != kUnmatched && match_index > index ? match_index : index) + 1;
  }

  /// Returns the index after the <...> at `begin`, or `begin` if there is none.
  size_t skip_type_arguments(size_t begin) const {
    if (get_kind(begin) != '<' || get_kind(begin + 1) == '=') return begin;
    size_t depth = 0;
    for (size_t index = begin, count = 0; count < 2 * kMaxLookahead && !has_kind(index, ";)}");
         index = skip_group(index), ++count) {
      if (get_kind(index) == '<' && get_kind(index + 1) != '=') ++depth;
      if (get_kind(index) == '>' && --depth == 0) return index + 1;
    }
    return begin;
  }

  /// Returns the index of the first token from `index` that has one of `kinds` or starts a line,
  /// ignoring the contents of brackets. Stops at the lookahead limit.
  size_t find_in_line(size_t index, std::string_view kinds) const {
    for (size_t count = 0;
         count < kMaxLookahead && !(*this)[index].starts_line && !has_kind(index, kinds); ++count)
      index = skip_group(index);
    return index;
  }

 private:
  std::string_view text_;
  std::vector<Token> tokens_;
};

}  // namespace gnomon::documents::code
