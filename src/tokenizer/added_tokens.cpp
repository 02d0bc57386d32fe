#include "tokenizer/added_tokens.h"

#include <hwy/highway.h>

#include <set>

namespace gnomon::tokenizer {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kMaxPrefilterPrefixCount = 16;

bool is_adjacent_to_word_character(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 &&
          unicode::has_property(unicode::decode_previous_character(text, begin).code_point,
                                unicode::kWord)) ||
         (end < text.size() &&
          unicode::has_property(unicode::decode_character(text, end).code_point, unicode::kWord));
}

}  // namespace

AddedTokenMatcher::AddedTokenMatcher(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.content.empty(); });
  std::vector<Trie::Entry> entries;
  std::set<std::string> prefixes;
  for (const AddedToken& token : tokens_) {
    const std::string& content = token.content;
    entries.push_back({content, static_cast<TokenId>(entries.size())});
    // A one-byte prefix is selective enough unless the byte is as frequent as a space or a UTF-8
    // lead byte.
    const bool has_rare_first_byte = content[0] == '<' || content[0] == '[';
    prefixes.insert(content.substr(0, has_rare_first_byte ? 1 : 2));
    const bool ends_in_letter = unicode::has_property(
        unicode::decode_previous_character(content, content.size()).code_point, unicode::kWord);
    const bool is_all_spaces = content.find_first_not_of(' ') == content.npos;
    may_span_words_ |= (token.rstrip && ends_in_letter) ||
                       (is_all_spaces ? content.size() == 1 : content.find(' ') != content.npos);
  }
  trie_ = Trie(entries);
  if (prefixes.size() <= kMaxPrefilterPrefixCount)
    prefixes_.assign(prefixes.begin(), prefixes.end());
}

size_t AddedTokenMatcher::find_next_candidate(std::string_view text, size_t offset) const {
  if (prefixes_.empty()) return offset;
  if (prefixes_.size() == 1 && prefixes_[0].size() == 1) return text.find(prefixes_[0][0], offset);
  const hn::ScalableTag<uint8_t> d;
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  for (; offset < text.size(); offset += hn::Lanes(d)) {
    auto candidate_mask = hn::MaskFalse(d);
    for (const std::string& prefix : prefixes_) {
      auto prefix_mask = hn::Eq(hn::LoadU(d, bytes + offset), hn::Set(d, prefix[0]));
      if (prefix.size() > 1) {
        prefix_mask =
            hn::And(prefix_mask, hn::Eq(hn::LoadU(d, bytes + offset + 1), hn::Set(d, prefix[1])));
      }
      candidate_mask = hn::Or(candidate_mask, prefix_mask);
    }
    if (!hn::AllFalse(d, candidate_mask)) return offset + hn::FindKnownFirstTrue(d, candidate_mask);
  }
  return text.size();
}

bool AddedTokenMatcher::find_next_match(std::string_view text, uint32_t processed_end,
                                        Match& match) const {
  for (size_t begin = match.resume_offset;
       (begin = find_next_candidate(text, begin)) < text.size();) {
    auto [end, token_index] = trie_.find_longest_match(text, begin);
    if (end == 0) {
      ++begin;
      continue;
    }
    const AddedToken& token = tokens_[token_index];
    if (token.is_encoded_as_text ||
        (token.single_word && is_adjacent_to_word_character(text, begin, end))) {
      begin = end;
      continue;
    }
    match.resume_offset = end;
    if (token.lstrip && begin > processed_end)
      begin -= unicode::count_trailing_whitespace_bytes(
          text.substr(processed_end, begin - processed_end));
    if (token.rstrip) {
      // Whitespace before `processed_end` was already scanned for the previous token.
      end = std::max<size_t>(end, processed_end);
      end += unicode::count_leading_whitespace_bytes(text.substr(end));
    }
    match.span = {static_cast<uint32_t>(begin), static_cast<uint32_t>(end)};
    match.id = token.id;
    return true;
  }
  return false;
}

}  // namespace gnomon::tokenizer
