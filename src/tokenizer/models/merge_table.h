#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/memory.h"
#include "gnomon/tokens.h"

namespace gnomon::tokenizer {

struct Merge {
  TokenId left;
  TokenId right;
  TokenId merged;
  /// The lowest rank merges first; ties merge left to right.
  int32_t rank;
};

/// A hash table from a pair of adjacent tokens to their merge. A lookup reads one cache line, and a
/// smaller Bloom filter rejects most pairs without a merge before that.
class MergeTable {
 public:
  /// The exclusive upper bound of ranks, so that a rank and a 6-bit symbol index fit in an int32.
  static constexpr int32_t kNoRank = (1 << 25) - 1;
  struct Result {
    int32_t rank;
    TokenId merged;
  };
  /// An injective hash of a pair. Never 0.
  using Key = uint64_t;

  /// A duplicate pair keeps its last merge.
  explicit MergeTable(std::span<const Merge> merges);

  static Key make_key(TokenId left, TokenId right) {
    return (static_cast<uint64_t>(left + 1) << 27 | static_cast<uint64_t>(right)) *
           0x9E3779B97F4A7C15;
  }
  bool may_contain(Key key) const {
    return (filter_[key >> filter_shift_] & get_filter_mask(key)) == get_filter_mask(key);
  }
  void prefetch(Key key) const { __builtin_prefetch(&buckets_[key >> bucket_shift_]); }

  Result find(Key key) const {
    for (const Bucket* bucket = &buckets_[key >> bucket_shift_];; ++bucket) {
      // Branchless, since the slot that holds the key is unpredictable.
      const Key* keys = bucket->keys;
      const size_t slot =
          (keys[1] == key ? 1 : 0) + (keys[2] == key ? 2 : 0) + (keys[3] == key ? 3 : 0);
      if (keys[slot] == key) [[likely]] {
        return bucket->results[slot];
      }
      if (keys[3] == 0) return {kNoRank, 0};
    }
  }
  Result find(TokenId left, TokenId right) const {
    const Key key = make_key(left, right);
    return may_contain(key) ? find(key) : Result{kNoRank, 0};
  }

 private:
  struct Bucket {
    Key keys[4];
    Result results[4];
  };

  static uint64_t get_filter_mask(Key key) {
    return uint64_t{1} << (key >> 28 & 63) | uint64_t{1} << (key >> 34 & 63);
  }
  bool try_insert(const Merge& merge);

  AlignedArray<Bucket> buckets_;
  AlignedArray<uint64_t> filter_;
  int bucket_shift_ = 0;
  int filter_shift_ = 0;
};

}  // namespace gnomon::tokenizer
