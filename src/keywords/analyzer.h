#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "keywords/word_splitter.h"

namespace gnomon::keywords {

/// Splits documents and queries into terms, by the rules of WordSplitter. It caches the tokens of
/// each chunk, which is a run of bytes between ASCII spaces or punctuation that no token spans. For
/// one thread at a time.
class Analyzer {
 public:
  /// Increment it whenever a passage's terms or the layout of postings change.
  static constexpr int64_t kVersion = 3;
  /// Combines kVersion with the Unicode version of the linked utf8proc, on which terms depend too.
  /// Saved postings of another version are rebuilt.
  static int64_t get_version();

  Analyzer();

  /// Returns the terms in text order, with repetitions. A compound name follows its parts. They are
  /// valid until the next call.
  const std::vector<Term>& extract_terms(std::string_view text);
  /// Returns the distinct terms of a query, in ascending order.
  std::vector<Term> extract_query_terms(std::string_view query);
  /// Returns the terms of `extract_terms` with their byte ranges, which can overlap.
  const std::vector<Token>& extract_tokens(std::string_view text);

 private:
  struct CacheEntry {
    /// 0 marks an empty slot.
    uint64_t chunk_hash;
    /// A range of `cached_tokens_`.
    uint32_t token_offset;
    uint32_t token_count;
  };

  /// Ranges are relative to `chunk`. The result is valid until the next call.
  std::span<const Token> split_chunk(std::string_view chunk);
  std::span<const Token> insert_chunk(std::string_view chunk, uint64_t hash);
  CacheEntry& find_slot(uint64_t hash);

  WordSplitter splitter_;
  /// Random, so that no text can be crafted to collide with a cached chunk.
  uint64_t hash_seed_;
  /// A hash table with linear probing.
  std::vector<CacheEntry> cache_;
  size_t cached_chunk_count_ = 0;
  std::vector<Token> cached_tokens_;
  std::vector<Term> terms_;
  std::vector<Token> tokens_;
};

}  // namespace gnomon::keywords
