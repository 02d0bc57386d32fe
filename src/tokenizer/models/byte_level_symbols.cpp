#include "tokenizer/models/byte_level_symbols.h"

#include <algorithm>

#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {

ByteLevelSymbolizer::ByteLevelSymbolizer(const WordList& token_bytes,
                                         std::span<const TokenId> byte_ids,
                                         std::span<const Merge> merges, const MergeTable& table)
    : merged_characters_(0x10000), boundary_merge_ranks_(256 << 7, MergeTable::kNoRank) {
  std::ranges::copy(byte_ids, byte_ids_.begin());
  struct TokenInfo {
    char first_byte = 0;
    char last_byte = 0;
    bool is_character_prefix = false;  // A proper prefix of one character.
    bool is_character_suffix = false;
    int32_t min_merge_rank = MergeTable::kNoRank;
  };
  std::vector<TokenInfo> tokens(token_bytes.words.size());
  for (size_t id = 0; id < tokens.size(); ++id) {
    const std::string_view bytes = token_bytes[id];
    if (bytes.empty()) continue;
    const auto [code_point, size] = unicode::decode_character(bytes, 0);
    const bool is_partial_character = bytes.size() < 3 && code_point >= unicode::kInvalidByteBase;
    const bool is_character_suffix =
        is_partial_character && unicode::is_continuation_byte(bytes[0]);
    tokens[id] = {bytes.front(), bytes.back(), is_partial_character && !is_character_suffix,
                  is_character_suffix};
    if (size > 1 && size == bytes.size() && code_point < merged_characters_.size())
      merged_characters_[code_point] = merge_character(bytes, table);
  }
  const auto update_minimum = [](int32_t& minimum, int32_t rank) {
    minimum = std::min(minimum, rank);
  };
  for (const Merge& merge : merges) {
    TokenInfo& left = tokens[merge.left];
    TokenInfo& right = tokens[merge.right];
    update_minimum(left.min_merge_rank, merge.rank);
    update_minimum(right.min_merge_rank, merge.rank);
    if (right.is_character_prefix)
      update_minimum(boundary_merge_ranks_[get_boundary_index(left.last_byte, right.first_byte)],
                     merge.rank);
    if (left.is_character_suffix)
      update_minimum(boundary_merge_ranks_[get_boundary_index(right.first_byte, left.last_byte)],
                     merge.rank);
  }
  // Merging a character early is valid only if no merge that uses it has a rank at or below its
  // own.
  for (MergedCharacter& character : merged_characters_) {
    if (tokens[character.id].min_merge_rank <= character.rank) character = {};
  }
}

ByteLevelSymbolizer::MergedCharacter ByteLevelSymbolizer::merge_character(
    std::string_view character, const MergeTable& table) const {
  const auto get_byte_id = [&](size_t i) { return byte_ids_[static_cast<uint8_t>(character[i])]; };
  const auto left_merge = table.find(get_byte_id(0), get_byte_id(1));
  if (character.size() == 2) return {left_merge.merged, left_merge.rank};
  const auto right_merge = table.find(get_byte_id(1), get_byte_id(2));
  const auto final_merge = left_merge.rank <= right_merge.rank
                               ? table.find(left_merge.merged, get_byte_id(2))
                               : table.find(get_byte_id(0), right_merge.merged);
  return {final_merge.merged,
          std::max(std::min(left_merge.rank, right_merge.rank), final_merge.rank)};
}

Symbol* ByteLevelSymbolizer::split_word(std::string_view word, Symbol* output) const {
  for (size_t offset = 0; offset < word.size();) {
    const auto [code_point, size] = unicode::decode_character(word, offset);
    const size_t end = offset + size;
    if (size > 1 && code_point < merged_characters_.size()) {
      const MergedCharacter character = merged_characters_[code_point];
      const int32_t left_boundary_rank =
          offset > 0 ? boundary_merge_ranks_[get_boundary_index(word[offset - 1], word[offset])]
                     : MergeTable::kNoRank;
      const int32_t right_boundary_rank =
          end < word.size() ? boundary_merge_ranks_[get_boundary_index(word[end], word[end - 1])]
                            : MergeTable::kNoRank;
      if (character.rank < std::min(left_boundary_rank, right_boundary_rank)) {
        *output++ = {character.id, size};
        offset = end;
      }
    }
    for (; offset < end; ++offset) *output++ = {byte_ids_[static_cast<uint8_t>(word[offset])], 1};
  }
  return output;
}

}  // namespace gnomon::tokenizer
