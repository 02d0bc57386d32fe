// Exact scores of many rows and queries, in blocks of rows that stay in cache. Bound by FMA
// throughput, or for a few queries by memory bandwidth.

#include "search/cpu/brute_force.h"

#include <hwy/contrib/sort/vqsort.h>

#include <bit>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/cpu/brute_force.cpp"
#include <hwy/foreach_target.h>

#include "search/cpu/exact_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using search::Bitmap;
using search::Hit;
using search::HostSegment;
using search::kAccumulatorCount;
using search::TopKCollector;

constexpr size_t kF64TileSize = kF64TileRowCount * kF64TileQueryCount;
/// The bits in a row mask.
constexpr size_t kMaxBlockRowCount = 64;
/// A block of rows with this many values stays in the L2 cache.
constexpr size_t kMaxBlockValueCount = size_t{1} << 15;

/// `key` is a mask over the rows of a block, and `value` the index of the query that needs them.
using QueryMask = hwy::K64V64;

size_t get_block_row_count(size_t dimension) {
  return std::clamp(std::bit_floor(kMaxBlockValueCount / dimension), kF64TileRowCount,
                    kMaxBlockRowCount);
}

/// Scores blocks of up to kMaxBlockRowCount rows, and prefetches the following rows meanwhile.
class BlockScorer {
 public:
  /// `required_rows` are the rows that any mask selects, in the order of their blocks.
  BlockScorer(const HostSegment& segment, std::span<const uint32_t> required_rows,
              std::span<TopKCollector* const> collectors)
      : segment_(segment),
        ids_(segment.ids()),
        required_rows_(required_rows),
        collectors_(collectors),
        query_stride_(round_up(segment.dimension(), kAccumulatorCount)),
        prefetch_distance_(get_block_row_count(segment.dimension())) {
    segment.load_rows(required_rows);
    if (collectors.size() == 1) return;
    thread_local AlignedArray<double> buffer;
    if (buffer.size() < collectors.size() * query_stride_)
      buffer = AlignedArray<double>(collectors.size() * query_stride_);
    packed_queries_ = buffer.data();
    for (size_t i = 0; i < collectors.size(); ++i)
      pack_f64_query(collectors[i]->query(), segment.dimension(),
                     packed_queries_ + i * query_stride_);
  }

  /// Bit i of a mask selects `rows[i]`, and their union has `row_count` bits. Similar masks should
  /// be adjacent.
  void score_block(const uint32_t* rows, size_t row_count, std::span<const QueryMask> masks) {
    rows_ = rows;
    started_count_ += row_count;
    prefetch_rows(started_count_ - std::min(prefetched_count_, started_count_));
    while (!masks.empty()) {
      // A tile scores the union of its queries' rows, so they must have most rows in common.
      uint64_t union_mask = masks[0].key;
      size_t query_count = 1;
      while (query_count < std::min(masks.size(), kF64TileQueryCount) &&
             2 * std::popcount(union_mask & masks[query_count].key) >
                 std::popcount(union_mask | masks[query_count].key))
        union_mask |= masks[query_count++].key;
      query_count == 1 ? score_single_query(masks[0])
                       : score_query_group(masks.first(query_count), union_mask);
      masks = masks.subspan(query_count);
    }
  }

 private:
  void prefetch_rows(size_t row_count) {
    const size_t end = std::min({prefetched_count_ + row_count, started_count_ + prefetch_distance_,
                                 required_rows_.size()});
    for (; prefetched_count_ < end; ++prefetched_count_)
      segment_.prefetch_row<2>(required_rows_[prefetched_count_], segment_.dimension());
  }

  void add_score(TopKCollector& collector, uint32_t row, double score) const {
    if (score >= collector.threshold())
      collector.add_hit(Hit::encode(search::round_score(score), ids_[row]));
  }

  void score_single_query(QueryMask query) {
    TopKCollector& collector = *collectors_[query.value];
    for (uint64_t mask = query.key; mask != 0; mask &= mask - 1) {
      prefetch_rows(2);
      const uint32_t row = rows_[std::countr_zero(mask)];
      add_score(collector, row, segment_.score_row(row, collector.query()));
    }
  }

  /// The last query and the last row are repeated as padding.
  void score_query_group(std::span<const QueryMask> group, uint64_t mask) {
    const double* queries[kF64TileQueryCount];
    for (size_t q = 0; q < kF64TileQueryCount; ++q)
      queries[q] = packed_queries_ + group[std::min(q, group.size() - 1)].value * query_stride_;
    while (mask != 0) {
      prefetch_rows(kF64TileRowCount);
      const size_t row_count = std::min<size_t>(std::popcount(mask), kF64TileRowCount);
      int bits[kF64TileRowCount];
      const float* rows[kF64TileRowCount];
      for (size_t r = 0; r < kF64TileRowCount; ++r, mask &= mask - 1) {
        bits[r] = r < row_count ? std::countr_zero(mask) : bits[row_count - 1];
        rows[r] = segment_.get_row(rows_[bits[r]]);
      }
      double scores[kF64TileSize];
      score_f64_tile(segment_.metric(), rows, queries, segment_.dimension(), scores);
      for (size_t q = 0; q < group.size(); ++q) {
        for (size_t r = 0; r < row_count; ++r) {
          if ((group[q].key >> bits[r] & 1) != 0)
            add_score(*collectors_[group[q].value], rows_[bits[r]],
                      scores[q * kF64TileRowCount + r]);
        }
      }
    }
  }

  const HostSegment& segment_;
  std::span<const RowId> ids_;
  std::span<const uint32_t> required_rows_;
  std::span<TopKCollector* const> collectors_;
  size_t query_stride_;
  size_t prefetch_distance_;
  /// [query, query_stride_]. Null for a single query.
  double* packed_queries_ = nullptr;
  const uint32_t* rows_ = nullptr;
  // Both count elements of `required_rows_`.
  size_t started_count_ = 0;
  size_t prefetched_count_ = 0;
};

void score_listed_rows(const HostSegment& segment, std::span<const uint32_t> rows,
                       std::span<TopKCollector* const> collectors) {
  BlockScorer scorer(segment, rows, collectors);
  const size_t block_size = get_block_row_count(segment.dimension());
  std::vector<QueryMask> masks(collectors.size());
  for (size_t begin = 0; begin < rows.size(); begin += block_size) {
    const size_t row_count = std::min(block_size, rows.size() - begin);
    for (size_t i = 0; i < masks.size(); ++i)
      masks[i] = {.value = i, .key = ~uint64_t{0} >> (kMaxBlockRowCount - row_count)};
    scorer.score_block(&rows[begin], row_count, masks);
  }
}

void score_masked_rows(const HostSegment& segment, std::span<const Bitmap* const> row_masks,
                       std::span<TopKCollector* const> collectors) {
  std::vector<uint64_t> union_words(ceil_div(segment.size(), kMaxBlockRowCount));
  for (const Bitmap* mask : row_masks)
    std::ranges::transform(union_words, mask->words, union_words.begin(), std::bit_or());
  std::vector<uint32_t> required_rows;
  for (size_t word = 0; word < union_words.size(); ++word) {
    for (uint64_t bits = union_words[word]; bits != 0; bits &= bits - 1)
      required_rows.push_back(word * kMaxBlockRowCount + std::countr_zero(bits));
  }
  if (required_rows.empty()) return;
  BlockScorer scorer(segment, required_rows, collectors);
  std::vector<QueryMask> masks(row_masks.size());
  for (size_t word = 0; word < union_words.size(); ++word) {
    if (union_words[word] == 0) continue;
    size_t mask_count = 0;
    for (size_t i = 0; i < row_masks.size(); ++i) {
      masks[mask_count] = {.value = i, .key = row_masks[i]->words[word]};
      mask_count += masks[mask_count].key != 0 ? 1 : 0;
    }
    if (mask_count > 2) hwy::VQSort(masks.data(), mask_count, hwy::SortDescending());
    uint32_t rows[kMaxBlockRowCount];
    std::iota(std::begin(rows), std::end(rows), word * kMaxBlockRowCount);
    scorer.score_block(rows, std::popcount(union_words[word]), std::span(masks).first(mask_count));
  }
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(score_listed_rows);
HWY_EXPORT(score_masked_rows);

void search::run_brute_force_scan(const HostSegment& segment, std::span<const uint32_t> rows,
                                  std::span<TopKCollector* const> collectors) {
  HWY_DYNAMIC_DISPATCH(score_listed_rows)(segment, rows, collectors);
}

void search::run_masked_scan(const HostSegment& segment, std::span<const Bitmap* const> row_masks,
                             std::span<TopKCollector* const> collectors) {
  HWY_DYNAMIC_DISPATCH(score_masked_rows)(segment, row_masks, collectors);
}

}  // namespace gnomon
#endif
