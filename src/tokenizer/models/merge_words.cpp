// Merging one word is a chain of dependent cache misses: each merge needs two lookups before the
// next can be selected. Words are therefore merged in lockstep. In each iteration every active word
// applies one merge and enqueues its lookups, which are then prefetched together.
//
// Each adjacent pair has the key `rank << 6 | symbol_index`, so a word's next merge is a minimum
// over a few vectors. `live_mask` has one bit for each symbol that has not been merged into its
// left neighbor.

#include <algorithm>
#include <bit>

#include "tokenizer/models/merge_words.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tokenizer/models/merge_words.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gnomon::tokenizer::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kMaxSymbolCount = 64;
constexpr size_t kMaxActiveWordCount = 32;
constexpr size_t kKeysPerScanStep = 16;  // A multiple of the lane count.
constexpr int32_t kNoKey = MergeTable::kNoRank << 6;
constexpr hn::CappedTag<int32_t, 8> kKeyTag;

class LockstepMerger {
 public:
  explicit LockstepMerger(const MergeTable& table) : table_(table) {}

  void merge_all(Symbol* symbols, std::span<SymbolRange> ranges) {
    WordState* active[kMaxActiveWordCount];
    for (size_t i = 0; i < kMaxActiveWordCount; ++i) active[i] = &words_[i];
    size_t active_count = 0;
    for (auto next_range = ranges.begin(); active_count > 0 || next_range != ranges.end();) {
      Lookup* lookup_end = lookups_;
      for (size_t i = active_count; i-- > 0;) {
        if (!merge_once(*active[i], lookup_end)) std::swap(active[i], active[--active_count]);
      }
      for (; active_count < kMaxActiveWordCount && next_range != ranges.end(); ++next_range) {
        if (next_range->count > kMaxSymbolCount) {
          next_range->count =
              merge_long_word(table_, {symbols + next_range->begin, next_range->count});
        } else if (next_range->count > 1) {
          start_word(*active[active_count++], symbols + next_range->begin, *next_range, lookup_end);
        }
      }
      for (const Lookup* lookup = lookups_; lookup != lookup_end; ++lookup)
        table_.prefetch(lookup->key);
      for (const Lookup* lookup = lookups_; lookup != lookup_end; ++lookup) resolve_lookup(*lookup);
    }
  }

 private:
  struct alignas(64) WordState {
    int32_t keys[kMaxSymbolCount];
    TokenId merged_ids[kMaxSymbolCount];
    Symbol* symbols;
    SymbolRange* range;
    uint64_t live_mask;
    size_t count;
  };
  struct Lookup {
    MergeTable::Key key;
    WordState* word;
    size_t symbol_index;
  };

  /// Enqueues the pair, without a branch, if `is_valid_pair` is set and the Bloom filter accepts
  /// it.
  HWY_INLINE void enqueue_lookup(WordState& word, size_t left, size_t right, bool is_valid_pair,
                                 Lookup*& lookup_end) const {
    const MergeTable::Key key = MergeTable::make_key(word.symbols[left].id, word.symbols[right].id);
    *lookup_end = {key, &word, left};
    lookup_end += static_cast<size_t>(is_valid_pair) & static_cast<size_t>(table_.may_contain(key));
  }

  HWY_INLINE void resolve_lookup(const Lookup& lookup) const {
    const auto [rank, merged_id] = table_.find(lookup.key);
    lookup.word->keys[lookup.symbol_index] = rank << 6 | static_cast<int32_t>(lookup.symbol_index);
    lookup.word->merged_ids[lookup.symbol_index] = merged_id;
  }

  HWY_INLINE void start_word(WordState& word, Symbol* symbols, SymbolRange& range,
                             Lookup*& lookup_end) const {
    word.symbols = symbols;
    word.range = &range;
    word.count = range.count;
    word.live_mask = ~uint64_t{0} >> (64 - word.count);
    for (size_t i = 0; i < kMaxSymbolCount; i += hn::Lanes(kKeyTag)) {
      hn::Store(hn::Set(kKeyTag, kNoKey), kKeyTag, word.keys + i);
    }
    for (size_t i = 0; i + 1 < word.count; ++i) enqueue_lookup(word, i, i + 1, true, lookup_end);
  }

  /// Applies the word's lowest-ranked merge. If there is none, compacts its symbols and returns
  /// false.
  HWY_INLINE bool merge_once(WordState& word, Lookup*& lookup_end) const {
    auto min_keys = hn::Set(kKeyTag, kNoKey);
    for (size_t first = 0; first < word.count; first += kKeysPerScanStep) {
      for (size_t i = 0; i < kKeysPerScanStep; i += hn::Lanes(kKeyTag)) {
        min_keys = hn::Min(min_keys, hn::Load(kKeyTag, word.keys + first + i));
      }
    }
    const int32_t key = hn::ReduceMin(kKeyTag, min_keys);
    Symbol* symbols = word.symbols;
    if (key == kNoKey) {
      word.range->count = std::popcount(word.live_mask);
      for (uint64_t live_mask = word.live_mask; live_mask != 0; live_mask &= live_mask - 1) {
        *symbols++ = word.symbols[std::countr_zero(live_mask)];
      }
      return false;
    }
    const size_t index = key & 63;
    const uint64_t live_after_left = word.live_mask & ~uint64_t{1} << index;
    const uint64_t live_after_right = live_after_left & (live_after_left - 1);
    const size_t right_index = std::countr_zero(live_after_left);
    // Symbol 0 is always live, so it is the placeholder for a missing neighbor.
    const size_t previous_index =
        std::bit_width((word.live_mask & ((uint64_t{1} << index) - 1)) | 1) - 1;
    word.live_mask ^= uint64_t{1} << right_index;
    symbols[index] = {word.merged_ids[index], symbols[index].size + symbols[right_index].size};
    word.keys[previous_index] = word.keys[index] = word.keys[right_index] = kNoKey;
    enqueue_lookup(word, index,
                   std::countr_zero(live_after_right | uint64_t{live_after_right == 0}),
                   live_after_right != 0, lookup_end);
    enqueue_lookup(word, previous_index, index, index > 0, lookup_end);
    return true;
  }

  const MergeTable& table_;
  WordState words_[kMaxActiveWordCount];
  Lookup lookups_[kMaxActiveWordCount * kMaxSymbolCount];
};

void merge_in_lockstep(const MergeTable& table, Symbol* symbols, std::span<SymbolRange> words) {
  LockstepMerger(table).merge_all(symbols, words);
}

}  // namespace
}  // namespace gnomon::tokenizer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon::tokenizer {

HWY_EXPORT(merge_in_lockstep);

void merge_words(const MergeTable& table, Symbol* symbols, std::span<SymbolRange> words) {
  HWY_DYNAMIC_DISPATCH(merge_in_lockstep)(table, symbols, words);
}

}  // namespace gnomon::tokenizer
#endif
