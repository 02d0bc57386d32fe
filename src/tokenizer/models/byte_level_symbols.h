#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "tokenizer/models/merge_words.h"
#include "tokenizer/word_list.h"

namespace gnomon::tokenizer {

/// Produces a word's initial symbols for byte-level BPE. A multibyte character starts as one symbol
/// if its bytes are guaranteed to merge with each other before any of them merges with a neighbor.
/// This skips most merges in non-Latin scripts.
class ByteLevelSymbolizer {
 public:
  /// `token_bytes`, `[id_count]`, has the decoded tokens. `byte_ids`, `[256]`, must have a token
  /// for every byte.
  ByteLevelSymbolizer(const WordList& token_bytes, std::span<const TokenId> byte_ids,
                      std::span<const Merge> merges, const MergeTable& table);

  /// Writes at most `word.size()` symbols to `output`, and returns their end.
  Symbol* split_word(std::string_view word, Symbol* output) const;

 private:
  struct MergedCharacter {
    TokenId id = 0;
    /// The maximum rank of the merges that produce the character.
    int32_t rank = MergeTable::kNoRank;
  };
  /// Indexes the two bytes at a character boundary. `inner_byte` is never ASCII.
  static size_t get_boundary_index(char outer_byte, char inner_byte) {
    return static_cast<uint8_t>(outer_byte) << 7 | (inner_byte & 127);
  }

  MergedCharacter merge_character(std::string_view character, const MergeTable& table) const;

  std::array<TokenId, 256> byte_ids_{};
  std::vector<MergedCharacter> merged_characters_;  // Indexed by BMP code point.
  /// `[256, 128]`, by `get_boundary_index`: the minimum rank at which a neighboring symbol merges
  /// with part of an incomplete character.
  std::vector<int32_t> boundary_merge_ranks_;
};

}  // namespace gnomon::tokenizer
