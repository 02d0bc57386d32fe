#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "documents/code/language.h"

namespace gnomon::documents::code {

/// Values of `Token::kind`. Other punctuation is its own kind.
inline constexpr char kEndToken = '\0';
inline constexpr char kWordToken = 'w';
inline constexpr char kStringToken = 's';
inline constexpr char kDirectiveToken = 'd';
inline constexpr char kDoubleColonToken = 'c';
inline constexpr char kArrowToken = 'a';
inline constexpr char kFatArrowToken = 'f';

inline constexpr uint32_t kUnmatched = UINT32_MAX;

struct Token {
  uint32_t begin = 0;
  uint32_t end = 0;
  /// The offset of the token's line, or of the comment lines directly above it.
  uint32_t comment_begin = 0;
  /// For a bracket, the index of its counterpart.
  uint32_t match_index = kUnmatched;
  /// The indentation of the token's line, in columns.
  uint8_t indent = 0;
  char kind = kEndToken;
  bool starts_line = true;
  bool follows_blank_line = false;
};

/// Returns the tokens of `text` without its comments, followed by one kEndToken. Accepts any input
/// below 4 GB, in linear time.
std::vector<Token> tokenize_code(std::string_view text, const Language& language);

}  // namespace gnomon::documents::code
