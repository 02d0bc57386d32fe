#include "tokenizer/added_vocabulary.h"

#include <algorithm>

namespace gnomon::tokenizer {

AddedVocabulary::AddedVocabulary(std::vector<AddedToken>& tokens, const Vocabulary& vocabulary,
                                 size_t first_free_id, const Normalizers& normalizers) {
  auto next_id = static_cast<TokenId>(first_free_id);
  for (const AddedToken& token : tokens) {
    if (token.id != kNoToken) Vocabulary::check_id(token.content, token.id);
    next_id = std::max(next_id - 1, token.id) + 1;
  }
  std::erase_if(tokens, [](const AddedToken& token) { return token.content.empty(); });
  std::vector<AddedToken> raw_tokens;
  std::vector<AddedToken> normalized_tokens;
  for (AddedToken& token : tokens) {
    if (token.id == kNoToken) {
      token.id = ids.find(token.content).value_or(vocabulary.find(token.content).value_or(next_id));
    }
    if (token.id == next_id) ++next_id;
    ids.add(token.content, token.id);
    if (!token.normalized || token.is_content_normalized) {
      if (token.is_matched_in_text)
        (token.normalized ? normalized_tokens : raw_tokens).push_back(token);
      continue;
    }
    Buffer<char> content;
    content.append(token.content);
    NormalizedStringBuilder scratch[2];
    const std::string& normalized_content = normalized_tokens.emplace_back(token).content =
        apply_normalizers(normalizers, {{content.data(), content.size()}}, scratch).bytes;
    // `tokenizers` decodes the normalized content, and no longer treats it as special. That content
    // retains the space consumed by the match, so it is used whenever it contains the token
    // verbatim.
    token.special &= normalized_content == token.content;
    if (normalized_content.find(token.content) != normalized_content.npos)
      token.content = normalized_content;
  }
  raw_matcher = AddedTokenMatcher(std::move(raw_tokens));
  normalized_matcher = AddedTokenMatcher(std::move(normalized_tokens));
}

}  // namespace gnomon::tokenizer
