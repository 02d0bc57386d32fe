#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "tokenizer/normalized_string.h"
#include "tokenizer/trie.h"
#include "tokenizer/vocabulary.h"

namespace gnomon::tokenizer {

/// A token that is matched in the text before the model runs.
struct AddedToken {
  std::string content;
  /// If kNoToken, the token gets its id in the vocabulary, or else the next free id.
  TokenId id = kNoToken;
  bool special = true;
  bool normalized = false;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
  /// False for SentencePiece control pieces, which are special but never matched.
  bool is_matched_in_text = true;
  /// Whether `content` is already the output of the normalizers.
  bool is_content_normalized = false;
  /// Whether a match is passed to the model as text. It still masks overlapping added tokens.
  bool is_encoded_as_text = false;
};

/// Finds leftmost-longest matches of added tokens.
class AddedTokenMatcher {
 public:
  AddedTokenMatcher() = default;
  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  /// Calls `on_gap(span)` for the text between matches and `on_token(span, id)` for each match, in
  /// text order. Gaps are never empty.
  template <class OnGap, class OnToken>
  void split(std::string_view text, const OnGap& on_gap, const OnToken& on_token) const {
    uint32_t processed_end = 0;
    for (Match match; !tokens_.empty() && find_next_match(text, processed_end, match);
         processed_end = match.span.end) {
      if (processed_end < match.span.begin) on_gap(Span{processed_end, match.span.begin});
      on_token(match.span, match.id);
    }
    if (processed_end < text.size())
      on_gap(Span{processed_end, static_cast<uint32_t>(text.size())});
  }

  /// Whether a match can cross a space between two letters, which rules out windowing.
  bool may_span_words() const { return may_span_words_; }

 private:
  struct Match {
    Span span = {};  // Includes the whitespace consumed by `lstrip` and `rstrip`.
    TokenId id = 0;
    size_t resume_offset = 0;
  };

  bool find_next_match(std::string_view text, uint32_t processed_end, Match& match) const;
  size_t find_next_candidate(std::string_view text, size_t offset) const;

  std::vector<AddedToken> tokens_;
  Trie trie_;
  /// The SIMD prefilter: every token starts with one of these one- or two-byte prefixes. Empty if
  /// there are too many.
  std::vector<std::string> prefixes_;
  bool may_span_words_ = false;
};

}  // namespace gnomon::tokenizer
