// A word of up to 15 bytes is its own 128-bit key, and up to three ids are stored inline, so a hit
// costs one cache line, two comparisons and one store. Words that miss the fast path are deferred
// and then processed in a batch, so that their memory accesses overlap, here and in the model.

#include "tokenizer/word_cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstring>

#include "core/arithmetic.h"

namespace gnomon::tokenizer {
namespace {

constexpr size_t kMaxInlineKeyBytes = 15;
constexpr size_t kMaxCachedWordBytes = 128;
constexpr size_t kMaxInlineIdCount = 3;
constexpr size_t kMaxFastPathIdCount = 16;
constexpr size_t kPrefetchGroupSize = 64;
constexpr uint32_t kCacheHit = UINT32_MAX;
constexpr size_t kWordsPerChunk = 1024;
constexpr size_t kMaxProbeCount = 6;
constexpr size_t kOverflowCapacity = size_t{4} << 20;
constexpr size_t kMinCacheLineCount = size_t{1} << 17;
constexpr size_t kMaxCacheLineCount = size_t{1} << 19;

// The top byte of a key is the word's size in bytes, or one of these tags.
constexpr uint64_t kHashedKeyTag = uint64_t{16} << 56;
constexpr uint64_t kWriteInProgressTag = uint64_t{17} << 56;

/// `[kMaxInlineKeyBytes + 2, 4]`, indexed by word size: the mask of `Key::low`, the mask of
/// `Key::high`, the top byte, and padding.
constexpr auto kKeyMasks = [] {
  std::array<std::array<uint64_t, 4>, kMaxInlineKeyBytes + 2> masks{};
  for (uint64_t size = 0; size <= kMaxInlineKeyBytes; ++size) {
    for (size_t i = 0; i < size; ++i) masks[size][i / 8] |= uint64_t{0xFF} << i % 8 * 8;
    masks[size][2] = size << 56;
  }
  masks.back()[2] = ~uint64_t{0};  // Longer words never match in the fast path.
  return masks;
}();

uint64_t load_atomic(const uint64_t& field, std::memory_order order) {
  return std::atomic_ref(const_cast<uint64_t&>(field)).load(order);
}

}  // namespace

struct WordCache::Key {
  uint64_t low;
  uint64_t high;  // 0 in an empty entry. Written last, to publish the entry.
};

/// Two entries fill one cache line.
struct WordCache::Entry {
  Key key;
  /// If `id_count` is 0, `ids[0]` is an offset in `overflow_` and `ids[1]` is the id count there.
  /// The bytes of a word with a hashed key follow its ids.
  std::array<TokenId, kMaxInlineIdCount> ids;
  uint32_t id_count;

  bool has_key(const Key& query) const {
    const uint64_t high = load_atomic(key.high, std::memory_order_acquire);
    return ((high ^ query.high) | (load_atomic(key.low, std::memory_order_relaxed) ^ query.low)) ==
           0;
  }
};

struct WordCache::DeferredWord {
  Span word;
  size_t output_index;  // Where the word's ids are to be inserted.
  Key key;
  /// The word's entry, or else its insertion point; null if there is neither.
  Entry* entry;
  /// The index in `Scratch::missed_words`, or kCacheHit.
  uint32_t miss_index;
};

struct WordCache::Scratch {
  Buffer<DeferredWord> deferred_words;
  Buffer<Span> missed_words;
  Buffer<TokenId> missed_ids;
  Buffer<uint32_t> missed_word_ends;
};

WordCache::WordCache(size_t vocabulary_size) : overflow_(kOverflowCapacity) {
  const size_t cache_line_count =
      std::clamp(std::bit_ceil(vocabulary_size), kMinCacheLineCount, kMaxCacheLineCount);
  hash_shift_ = 64 - std::countr_zero(cache_line_count);
  entries_ = AlignedArray<uint64_t>((2 * cache_line_count + kMaxProbeCount) * sizeof(Entry) /
                                    sizeof(uint64_t));
}

inline WordCache::Key WordCache::make_key(const char* word, size_t size) {
  Key key;
  std::memcpy(&key, word, sizeof key);
  const auto& mask = kKeyMasks[std::min(size, kMaxInlineKeyBytes + 1)];
  return {key.low & mask[0], (key.high & mask[1]) | mask[2]};
}

inline WordCache::Entry* WordCache::get_home_entry(const Key& key) const {
  const uint64_t hash =
      (key.low ^ std::rotl(key.high * 0xE7037ED1A0B428DB, 29)) * 0x9E3779B97F4A7C15;
  return reinterpret_cast<Entry*>(entries_.data()) + 2 * (hash >> hash_shift_);
}

inline std::span<const TokenId> WordCache::get_ids(const Entry& entry) const {
  if (entry.id_count > 0) return {entry.ids.data(), entry.id_count};
  return {&overflow_[entry.ids[0]], static_cast<size_t>(entry.ids[1])};
}

inline bool WordCache::find_entry(Entry*& entry, const Key& key, std::string_view word) const {
  for (size_t probe_count = 0; entry != nullptr && probe_count < kMaxProbeCount;
       ++probe_count, ++entry) {
    if (entry->has_key(key)) {
      const std::span<const TokenId> cached_ids = get_ids(*entry);
      return word.size() <= kMaxInlineKeyBytes ||
             std::memcmp(cached_ids.data() + cached_ids.size(), word.data(), word.size()) == 0;
    }
    if (load_atomic(entry->key.high, std::memory_order_relaxed) == 0) return false;
  }
  entry = nullptr;
  return false;
}

void WordCache::encode(const char* text, std::span<const Span> words, Buffer<TokenId>& ids,
                       EncodeMisses encode_misses) const {
  thread_local Scratch storage;
  Scratch& scratch = storage;
  for (size_t chunk_begin = 0; chunk_begin < words.size(); chunk_begin += kWordsPerChunk) {
    scratch.deferred_words.clear();
    encode_fast_path(
        text, words.subspan(chunk_begin, std::min(kWordsPerChunk, words.size() - chunk_begin)), ids,
        scratch.deferred_words);
    if (!scratch.deferred_words.empty()) encode_deferred_words(text, scratch, ids, encode_misses);
  }
}

void WordCache::encode_fast_path(const char* text, std::span<const Span> words,
                                 Buffer<TokenId>& ids, Buffer<DeferredWord>& deferred_words) const {
  std::array<Key, kPrefetchGroupSize> keys;
  std::array<const Entry*, kPrefetchGroupSize> home_entries;
  TokenId* output = ids.prepare_append(kMaxFastPathIdCount * words.size());
  const TokenId* const ids_begin = ids.data();
  DeferredWord* deferred = deferred_words.prepare_append(words.size());
  for (size_t group_begin = 0; group_begin < words.size(); group_begin += kPrefetchGroupSize) {
    const size_t group_size = std::min(kPrefetchGroupSize, words.size() - group_begin);
    const Span* group = &words[group_begin];
    for (size_t i = 0; i < group_size; ++i) {
      const Key key = make_key(text + group[i].begin, group[i].end - group[i].begin);
      keys[i] = key;
      home_entries[i] = get_home_entry(key);
      __builtin_prefetch(home_entries[i]);
    }
    for (size_t i = 0; i < group_size; ++i) {
      const Key key = keys[i];
      // Branchless, since which of the cache line's two entries holds the word is unpredictable.
      const Entry& entry = home_entries[i][load_atomic(home_entries[i][1].key.low,
                                                       std::memory_order_relaxed) == key.low];
      const bool is_found = entry.has_key(key);
      if (is_found && entry.id_count > 0) [[likely]] {
        const size_t id_count = entry.id_count;
        std::memcpy(output, &entry.ids, sizeof entry.ids + sizeof entry.id_count);
        output += id_count;
      } else if (is_found && static_cast<size_t>(entry.ids[1]) <= kMaxFastPathIdCount) {
        output = std::ranges::copy(get_ids(entry), output).out;
      } else {
        deferred->word = group[i];
        deferred++->output_index = output - ids_begin;
      }
    }
  }
  ids.set_end(output);
  deferred_words.set_end(deferred);
}

void WordCache::encode_deferred_words(const char* text, Scratch& scratch, Buffer<TokenId>& ids,
                                      EncodeMisses encode_misses) const {
  auto& [deferred_words, missed_words, missed_ids, missed_word_ends] = scratch;
  const auto get_word = [&](const DeferredWord& deferred) {
    return std::string_view(text + deferred.word.begin, deferred.word.end - deferred.word.begin);
  };
  for (DeferredWord& deferred : deferred_words) {
    const std::string_view word = get_word(deferred);
    deferred.key = word.size() <= kMaxInlineKeyBytes
                       ? make_key(word.data(), word.size())
                       : Key{XXH3_64bits(word.data(), word.size()), kHashedKeyTag | word.size()};
    deferred.entry = word.size() <= kMaxCachedWordBytes ? get_home_entry(deferred.key) : nullptr;
    __builtin_prefetch(deferred.entry);
  }
  missed_words.clear();
  // Deduplicates misses: an uncached word often recurs within the chunk, before it is inserted.
  std::array<uint16_t, 256> recent_misses{};
  for (DeferredWord& deferred : deferred_words) {
    const std::string_view word = get_word(deferred);
    deferred.miss_index = kCacheHit;
    if (find_entry(deferred.entry, deferred.key, word)) continue;
    uint16_t& recent_slot = recent_misses[reinterpret_cast<uintptr_t>(deferred.entry) /
                                          sizeof(Entry) / 2 % recent_misses.size()];
    if (recent_slot > 0 && deferred_words[recent_slot - 1].entry == deferred.entry &&
        get_word(deferred_words[recent_slot - 1]) == word) {
      deferred.miss_index = deferred_words[recent_slot - 1].miss_index;
    } else {
      recent_slot = static_cast<uint16_t>(&deferred - deferred_words.data() + 1);
      deferred.miss_index = static_cast<uint32_t>(missed_words.size());
      missed_words.push_back(deferred.word);
    }
  }
  missed_ids.clear();
  missed_word_ends.clear();
  missed_word_ends.push_back(0);
  if (!missed_words.empty()) encode_misses(missed_words, missed_ids, missed_word_ends);

  const auto get_word_ids = [&](const DeferredWord& deferred) -> std::span<const TokenId> {
    if (deferred.miss_index == kCacheHit) return get_ids(*deferred.entry);
    return {missed_ids.data() + missed_word_ends[deferred.miss_index],
            missed_ids.data() + missed_word_ends[deferred.miss_index + 1]};
  };
  size_t inserted_count = 0;
  for (const DeferredWord& deferred : deferred_words)
    inserted_count += get_word_ids(deferred).size();
  // Insert back to front, so that each id moves once.
  size_t source_end = ids.size();
  TokenId* destination = ids.prepare_append(inserted_count) + inserted_count;
  ids.set_end(destination);
  for (size_t i = deferred_words.size(); i-- > 0;) {
    const DeferredWord& deferred = deferred_words[i];
    while (source_end > deferred.output_index) *--destination = ids[--source_end];
    const std::span<const TokenId> word_ids = get_word_ids(deferred);
    if (deferred.miss_index != kCacheHit && deferred.entry != nullptr)
      insert_entry(*deferred.entry, deferred.key, get_word(deferred), word_ids);
    for (size_t remaining_count = word_ids.size(); remaining_count > 0;)
      *--destination = word_ids[--remaining_count];
  }
  missed_ids.release_if_large();
}

void WordCache::insert_entry(Entry& entry, const Key& key, std::string_view word,
                             std::span<const TokenId> ids) const {
  const std::atomic_ref high(entry.key.high);
  if (high.load(std::memory_order_relaxed) != 0) return;
  Entry new_entry{key, {}, static_cast<uint32_t>(ids.size())};
  if (word.size() <= kMaxInlineKeyBytes && !ids.empty() && ids.size() <= kMaxInlineIdCount) {
    // May read past the end of `ids`, which points into a Buffer.
    std::memcpy(&new_entry.ids, ids.data(), sizeof new_entry.ids);
  } else {
    if (word.size() <= kMaxInlineKeyBytes) word = {};
    const size_t required_size = ids.size() + ceil_div(word.size(), sizeof(TokenId));
    const size_t overflow_offset =
        overflow_size_.fetch_add(required_size, std::memory_order_relaxed);
    if (overflow_offset + required_size >= overflow_.size()) return;
    std::ranges::copy(
        word, reinterpret_cast<char*>(std::ranges::copy(ids, &overflow_[overflow_offset]).out));
    new_entry = {key, {static_cast<TokenId>(overflow_offset), static_cast<TokenId>(ids.size())}, 0};
  }
  if (uint64_t expected_tag = 0; !high.compare_exchange_strong(expected_tag, kWriteInProgressTag))
    return;
  entry.ids = new_entry.ids;
  entry.id_count = new_entry.id_count;
  std::atomic_ref(entry.key.low).store(key.low, std::memory_order_relaxed);
  high.store(key.high, std::memory_order_release);
}

}  // namespace gnomon::tokenizer
