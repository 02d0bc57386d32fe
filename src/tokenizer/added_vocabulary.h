#pragma once

#include <vector>

#include "tokenizer/added_tokens.h"
#include "tokenizer/normalizers/normalizer.h"

namespace gnomon::tokenizer {

/// The ids of the added tokens, and their matchers for raw and for normalized text.
struct AddedVocabulary {
  /// Updates `tokens` in place: assigns missing ids, starting at `first_free_id`, and sets each
  /// `content` to its decoded form.
  AddedVocabulary(std::vector<AddedToken>& tokens, const Vocabulary& vocabulary,
                  size_t first_free_id, const Normalizers& normalizers);

  Vocabulary ids;
  AddedTokenMatcher raw_matcher;
  AddedTokenMatcher normalized_matcher;
};

}  // namespace gnomon::tokenizer
