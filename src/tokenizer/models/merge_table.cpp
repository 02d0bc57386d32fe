#include "tokenizer/models/merge_table.h"

#include <algorithm>
#include <bit>

#include "core/errors.h"

namespace gnomon::tokenizer {

MergeTable::MergeTable(std::span<const Merge> merges)
    : filter_(std::bit_ceil(merges.size() / 6 + 2)),
      filter_shift_(64 - std::countr_zero(filter_.size())) {
  // Probing never wraps around: it continues into padding buckets, the last of which stays empty.
  constexpr size_t kPaddingBucketCount = 64;
  size_t bucket_count = std::bit_ceil(merges.size() / 2 + 2);
  constexpr size_t kPrefetchDistance = 16;
  const auto try_insert_all = [&] {
    for (size_t i = 0; i < merges.size(); ++i) {
      const Merge& later = merges[std::min(i + kPrefetchDistance, merges.size() - 1)];
      __builtin_prefetch(&buckets_[make_key(later.left, later.right) >> bucket_shift_]);
      if (!try_insert(merges[i])) return false;
    }
    return true;
  };
  do {
    buckets_ = AlignedArray<Bucket>(bucket_count + kPaddingBucketCount);
    bucket_shift_ = 64 - std::countr_zero(bucket_count);
    bucket_count *= 2;
  } while (!try_insert_all());
}

bool MergeTable::try_insert(const Merge& merge) {
  if (merge.rank >= kNoRank)
    throw_error<FormatError>("BPE merge rank = {}; expected less than {}", merge.rank, kNoRank);
  const Key key = make_key(merge.left, merge.right);
  filter_[key >> filter_shift_] |= get_filter_mask(key);
  for (size_t index = key >> bucket_shift_; index + 1 < buckets_.size(); ++index) {
    Bucket& bucket = buckets_[index];
    for (size_t slot = 0; slot < 4; ++slot) {
      if (bucket.keys[slot] != 0 && bucket.keys[slot] != key) continue;
      bucket.keys[slot] = key;
      bucket.results[slot] = {merge.rank, merge.merged};
      return true;
    }
  }
  return false;
}

}  // namespace gnomon::tokenizer
