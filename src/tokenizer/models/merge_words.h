#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tokenizer/models/merge_table.h"

namespace gnomon::tokenizer {

/// A token that may still be merged. `size` is in input bytes.
struct Symbol {
  TokenId id;
  uint32_t size;
};

/// The symbols of one word, within an array shared by several words.
struct SymbolRange {
  uint32_t begin;
  uint32_t count;
};

/// Merges each word in place until no merge applies, in O(n log n) time. Each range keeps its
/// `begin`, and its `count` is updated. A batch of words is faster than separate calls.
void merge_words(const MergeTable& table, Symbol* symbols, std::span<SymbolRange> words);

/// Merges one word of any length in place. Returns the resulting symbol count.
size_t merge_long_word(const MergeTable& table, std::span<Symbol> symbols);

}  // namespace gnomon::tokenizer
