#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/buffer.h"
#include "core/function_ref.h"
#include "core/memory.h"
#include "gnomon/tokens.h"
#include "tokenizer/normalized_string.h"

namespace gnomon::tokenizer {

/// A fixed-size map from words to token ids, shared by all threads without locks. Entries are
/// write-once and never evicted, so a word whose probe sequence is full is not cached. Frequent
/// words tend to occur first, and therefore occupy the entries.
class WordCache {
 public:
  /// Appends the tokens of the cache misses `words` to `ids`, and `ids.size()` after each word to
  /// `word_ends`.
  using EncodeMisses = FunctionRef<void(std::span<const Span> words, Buffer<TokenId>& ids,
                                        Buffer<uint32_t>& word_ends)>;

  explicit WordCache(size_t vocabulary_size);

  /// Appends the tokens of `words`, which are spans of `text`. `text` must point into a Buffer.
  void encode(const char* text, std::span<const Span> words, Buffer<TokenId>& ids,
              EncodeMisses encode_misses) const;

 private:
  struct Key;
  struct Entry;
  struct DeferredWord;
  struct Scratch;

  static Key make_key(const char* word, size_t size);
  Entry* get_home_entry(const Key& key) const;
  /// Probes linearly from `entry` and returns whether `word` is cached. Leaves `entry` at the
  /// word's entry, or else at the insertion point, or null if the probe limit is reached.
  bool find_entry(Entry*& entry, const Key& key, std::string_view word) const;
  void encode_fast_path(const char* text, std::span<const Span> words, Buffer<TokenId>& ids,
                        Buffer<DeferredWord>& deferred_words) const;
  void encode_deferred_words(const char* text, Scratch& scratch, Buffer<TokenId>& ids,
                             EncodeMisses encode_misses) const;
  std::span<const TokenId> get_ids(const Entry& entry) const;
  void insert_entry(Entry& entry, const Key& key, std::string_view word,
                    std::span<const TokenId> ids) const;

  int hash_shift_;
  mutable AlignedArray<uint64_t> entries_;
  /// Storage for the words and id lists that do not fit in an entry.
  mutable AlignedArray<TokenId> overflow_;
  alignas(64) mutable std::atomic<size_t> overflow_size_ = 0;
};

}  // namespace gnomon::tokenizer
