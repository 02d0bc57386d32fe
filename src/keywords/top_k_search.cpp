#include "keywords/top_k_search.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "core/cancellation.h"
#include "core/parallel.h"
#include "keywords/candidate_scanner.h"
#include "search/top_k.h"

namespace gnomon::keywords {
namespace {

using search::Hit;

constexpr size_t kMinPostingsPerThread = size_t{1} << 18;
/// The time to look up one term of one row, in units of the time to score one posting.
constexpr size_t kLookupCost = 8;
/// Below the score of any match.
constexpr float kInitialThreshold = 1e-20F;

/// Returns the 64 bits of `bitmap` from `key` on. Those beyond its end are 0.
uint64_t read_bits(IdBitmap bitmap, uint64_t key) {
  unsigned __int128 bits = 0;
  const auto bytes = bitmap.bytes.subspan(std::min(key / 8, bitmap.bytes.size()));
  if (bytes.size() >= sizeof bits) {
    std::memcpy(&bits, bytes.data(), sizeof bits);
  } else {
    std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(&bits));
  }
  return static_cast<uint64_t>(bits >> key % 8);
}

/// Returns one bit for each row of `block`: whether its key is in `bitmap`.
uint64_t gather_row_bits(IdBitmap bitmap, std::span<const RowId> keys, size_t block) {
  const auto is_consecutive = [](std::span<const RowId> range) {
    return static_cast<uint64_t>(range.back()) - range.front() == range.size() - 1;
  };
  const size_t first_row = block * kRowsPerBlock;
  // The first test avoids a cache miss on the keys of the block.
  if (is_consecutive(keys)) return read_bits(bitmap, keys.front() + first_row);
  keys = keys.subspan(first_row, std::min(kRowsPerBlock, keys.size() - first_row));
  if (is_consecutive(keys)) return read_bits(bitmap, keys.front());
  uint64_t bits = 0;
  for (size_t index = 0; const uint64_t key : keys) {
    const uint64_t byte = key / 8 < bitmap.bytes.size() ? bitmap.bytes[key / 8] : 0;
    bits |= (byte >> key % 8 & 1) << index++;
  }
  return bits;
}

/// One thread's scanner and candidates.
struct SegmentSearcher {
  /// `shared_threshold` is a lower bound of the final k-th score.
  void search_segment(const SegmentPostings& segment, size_t k, const KeyFilter& filter,
                      std::atomic<float>& shared_threshold) {
    const std::vector<RowId>& keys = segment.rows->keys;
    threshold = std::max(threshold, shared_threshold.load(std::memory_order_relaxed));
    // A large k or many ties make it cheaper to score the whole segment.
    size_t remaining_lookup_count =
        (segment.count_postings() + keys.size() / 8) / (kLookupCost * segment.terms.size());
    std::vector<float> all_scores;
    scanner.scan_segment(segment, threshold, [&](size_t block, uint64_t mask) {
      if (filter.allowed_keys) mask &= gather_row_bits(*filter.allowed_keys, keys, block);
      if (segment.has_removed_rows) mask &= ~gather_row_bits(filter.removed_keys, keys, block);
      for (; mask != 0; mask &= mask - 1) {
        const size_t row = block * kRowsPerBlock + std::countr_zero(mask);
        if (all_scores.empty() && remaining_lookup_count-- == 0)
          all_scores = segment.score_all_rows();
        const float score = all_scores.empty() ? segment.score_row(row) : all_scores[row];
        if (score >= threshold) add_candidate(Hit::encode(score, keys[row]), k);
      }
      return threshold;
    });
    // A lost update only weakens the pruning.
    if (threshold > shared_threshold.load(std::memory_order_relaxed))
      shared_threshold.store(threshold, std::memory_order_relaxed);
  }

  void add_candidate(Hit hit, size_t k) {
    candidates.push_back(hit);
    if (candidates.size() / 2 < k) return;
    search::partition_top_k(candidates, k);
    candidates.resize(k);
    threshold = std::max(threshold, candidates.back().score());
  }

  CandidateScanner scanner;
  std::vector<Hit> candidates;
  float threshold = kInitialThreshold;
};

/// Starts to load the first postings of each term, whose addresses no hardware prefetcher predicts.
void prefetch_postings(const SegmentPostings& segment) {
  constexpr size_t kCacheLineBytes = 64;
  constexpr size_t kMaxPostingCount = 256;
  for (const auto& [weight, list] : segment.terms) {
    const size_t count =
        list.dense != nullptr ? 0 : std::min(list.postings.size(), kMaxPostingCount);
    for (size_t index = 0; index < count; index += kCacheLineBytes)
      __builtin_prefetch(list.impacts + index);
    for (size_t index = 0; index < count; index += kCacheLineBytes / sizeof(Posting))
      __builtin_prefetch(&list.postings[index]);
  }
}

}  // namespace

std::vector<Hit> search_top_k(std::span<const SegmentPostings> segments, size_t k,
                              const KeyFilter& filter, size_t thread_count,
                              const std::stop_token& stop) {
  size_t posting_count = 0;
  for (const SegmentPostings& segment : segments) posting_count += segment.count_postings();
  std::vector<SegmentSearcher> searchers(
      std::clamp<size_t>(posting_count / kMinPostingsPerThread, 1, thread_count));
  std::atomic<float> shared_threshold = kInitialThreshold;
  parallel_for(segments.size(), searchers.size(), [&](size_t index, size_t worker) {
    check_cancellation(stop);
    if (index + 1 < segments.size()) prefetch_postings(segments[index + 1]);
    if (!segments[index].terms.empty())
      searchers[worker].search_segment(segments[index], k, filter, shared_threshold);
  });
  std::vector<Hit> hits;
  for (const SegmentSearcher& searcher : searchers)
    hits.insert(hits.end(), searcher.candidates.begin(), searcher.candidates.end());
  hits.resize(search::sort_top_k(hits, k).size());
  return hits;
}

}  // namespace gnomon::keywords
