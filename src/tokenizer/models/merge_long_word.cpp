#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

#include "tokenizer/models/merge_words.h"

namespace gnomon::tokenizer {
namespace {

/// A priority queue of merges, keyed by `rank << 32 | symbol_index`. A single heap over a very long
/// word would miss the cache on every operation, so keys are stored in unsorted buckets by rank,
/// and each bucket is sorted when it is reached.
class MergeQueue {
 public:
  explicit MergeQueue(size_t symbol_count)
      : bucket_shift_(std::max(0, 21 - static_cast<int>(std::bit_width(symbol_count)))) {}

  void push(uint64_t key) {
    const size_t bucket = key >> 32 >> bucket_shift_;
    if (bucket < next_bucket_) {
      heap_.push_back(key);
      std::ranges::push_heap(heap_, std::greater());
      return;
    }
    if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
    buckets_[bucket].push_back(key);
  }

  bool pop(uint64_t& key) {
    while (heap_.empty() && sorted_index_ == sorted_keys_.size()) {
      if (next_bucket_ >= buckets_.size()) return false;
      sorted_keys_ = std::move(buckets_[next_bucket_++]);
      if (!std::ranges::is_sorted(sorted_keys_)) std::ranges::sort(sorted_keys_);
      sorted_index_ = 0;
    }
    if (heap_.empty() ||
        (sorted_index_ < sorted_keys_.size() && sorted_keys_[sorted_index_] < heap_.front())) {
      key = sorted_keys_[sorted_index_++];
    } else {
      std::ranges::pop_heap(heap_, std::greater());
      key = heap_.back();
      heap_.pop_back();
    }
    return true;
  }

  /// Returns the symbol index of the merge kPrefetchDistance entries ahead, or 0 if there is none.
  uint32_t get_prefetch_index() const {
    constexpr size_t kPrefetchDistance = 12;
    return sorted_index_ + kPrefetchDistance < sorted_keys_.size()
               ? static_cast<uint32_t>(sorted_keys_[sorted_index_ + kPrefetchDistance])
               : 0;
  }

 private:
  int bucket_shift_;
  std::vector<std::vector<uint64_t>> buckets_;
  size_t next_bucket_ = 0;
  std::vector<uint64_t> sorted_keys_;
  size_t sorted_index_ = 0;
  std::vector<uint64_t> heap_;  // Keys pushed after their bucket was reached.
};

}  // namespace

size_t merge_long_word(const MergeTable& table, std::span<Symbol> symbols) {
  struct Link {
    uint32_t previous;
    uint32_t next;
    MergeTable::Result pending_merge;  // With the next symbol.
  };
  const auto symbol_count = static_cast<uint32_t>(symbols.size());
  AlignedArray<Link> links(symbol_count + 1);
  MergeQueue queue(symbol_count);
  const auto update_pending_merge = [&](uint32_t index) {
    Link& link = links[index];
    link.pending_merge = link.next < symbol_count
                             ? table.find(symbols[index].id, symbols[link.next].id)
                             : MergeTable::Result{MergeTable::kNoRank, 0};
    if (link.pending_merge.rank != MergeTable::kNoRank)
      queue.push(uint64_t(link.pending_merge.rank) << 32 | index);
  };
  for (uint32_t index = 0; index < symbol_count; ++index) {
    links[index] = {index - 1, index + 1, {}};
    update_pending_merge(index);
  }
  for (uint64_t key = 0; queue.pop(key);) {
    __builtin_prefetch(&links[queue.get_prefetch_index()]);
    __builtin_prefetch(&symbols[queue.get_prefetch_index()]);
    const auto index = static_cast<uint32_t>(key);
    Link& link = links[index];
    if (link.pending_merge.rank != static_cast<int32_t>(key >> 32)) continue;
    symbols[index] = {link.pending_merge.merged, symbols[index].size + symbols[link.next].size};
    links[link.next].pending_merge.rank = MergeTable::kNoRank;
    link.next = links[link.next].next;
    links[link.next].previous = index;
    if (index > 0) update_pending_merge(link.previous);
    update_pending_merge(index);
  }
  size_t output_count = 0;
  for (uint32_t index = 0; index < symbol_count; index = links[index].next)
    symbols[output_count++] = symbols[index];
  return output_count;
}

}  // namespace gnomon::tokenizer
