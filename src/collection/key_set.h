#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "core/arithmetic.h"
#include "core/bit_count.h"
#include "gnomon/index.h"

namespace gnomon::collection {

/// The half-open range [first, end).
struct KeyRange {
  RowId first;
  RowId end;
};

/// Returns the keys that represent a document in a filter: one per passage, and at least one.
inline KeyRange get_document_keys(RowId key, int64_t passage_count) {
  return {key, key + std::max<int64_t>(passage_count, 1)};
}

/// A bitmap of passage keys. Operations on two sets require the same capacity.
class KeySet {
 public:
  explicit KeySet(RowId capacity = 0) : words_(ceil_div(capacity, 64)) {}

  void grow(RowId capacity) { words_.resize(ceil_div(capacity, 64)); }

  /// Keys beyond the capacity are ignored.
  void insert(KeyRange range) {
    const auto key = static_cast<uint64_t>(range.first);
    if (static_cast<uint64_t>(range.end) == key + 1 && key / 64 < words_.size()) {
      words_[key / 64] |= uint64_t{1} << key % 64;
      return;
    }
    for_each_word(range, [&](size_t index, uint64_t mask) { words_[index] |= mask; });
  }
  void erase(KeyRange range) {
    for_each_word(range, [&](size_t index, uint64_t mask) { words_[index] &= ~mask; });
  }
  std::vector<RowId> list_keys(KeyRange range) const {
    std::vector<RowId> keys;
    for_each_word(range, [&](size_t index, uint64_t mask) {
      for (mask &= words_[index]; mask != 0; mask &= mask - 1)
        keys.push_back(64 * index + std::countr_zero(mask));
    });
    return keys;
  }
  bool contains(RowId key) const { return intersects({key, key + 1}); }
  size_t count_keys() const { return count_set_bits(words_); }
  bool intersects(KeyRange range) const {
    uint64_t bits = 0;
    for_each_word(range, [&](size_t index, uint64_t mask) { bits |= words_[index] & mask; });
    return bits != 0;
  }

  void invert() {
    for (uint64_t& word : words_) word = ~word;
  }
  void intersect(const KeySet& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_and());
  }
  void unite(const KeySet& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or());
  }
  /// Inserts the keys that are in `included` but not in `excluded`, which have the same capacity.
  /// It may differ from that of this set.
  void insert_difference(const KeySet& included, const KeySet& excluded) {
    const size_t word_count = std::min(words_.size(), included.words_.size());
    for (size_t index = 0; index < word_count; ++index)
      words_[index] |= included.words_[index] & ~excluded.words_[index];
  }

  IdBitmap as_id_bitmap() const {
    return {{reinterpret_cast<const uint8_t*>(words_.data()), 8 * words_.size()}};
  }

 private:
  template <class Visit>
  void for_each_word(KeyRange range, const Visit& visit) const {
    const uint64_t end = std::min<uint64_t>(range.end, 64 * words_.size());
    for (uint64_t key = range.first; key < end; key = (key | 63) + 1) {
      const uint64_t count = std::min(end - key, 64 - key % 64);
      visit(key / 64, ~uint64_t{0} >> (64 - count) << key % 64);
    }
  }

  std::vector<uint64_t> words_;
};

}  // namespace gnomon::collection
