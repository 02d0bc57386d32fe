#include "search/cpu/tile_searcher.h"

#include <algorithm>
#include <utility>

#include "search/cpu/brute_force.h"

#include "kernels/dispatch.h"

namespace gnomon::search {
namespace {

/// The approximate cost of an exact score, relative to a quantized estimate.
constexpr size_t kExactScoreCost = 8;
/// The pruning rate is evaluated after each batch of rows. The first batches are small, to detect a
/// low rate early.
constexpr size_t kMinBatchRowCount = 128;
constexpr size_t kMaxBatchRowCount = 1024;
/// A query defers its candidates once more than one row in this many is an unexpected candidate.
constexpr size_t kRowsPerExcessCandidate = 256;
/// Bounds the memory of deferred rows. Until they are scored, later segments can prune them.
constexpr size_t kMaxDeferredSegmentCount = 4;
/// More queries than this amortize the cost of reading f32 rows from a file.
constexpr size_t kMaxDeferringQueryCount = 8;

}  // namespace

TileSearcher::TileSearcher(std::span<const float* const> queries, size_t dimension,
                           const ResultHandler& results, size_t total_row_count,
                           float error_bound_scale)
    : k_(results.k < total_row_count ? results.k : 0),
      is_k_large_(results.k > total_row_count / (queries.size() < 8 ? 4 : 2 * kExactScoreCost) &&
                  std::isinf(results.min_score)),
      error_bound_scale_(error_bound_scale),
      code_stride_(
          round_up(QuantizedVectors::get_quad_count(dimension), ScanParams::kQuadAlignment) |
          ScanParams::kQuadAlignment),
      coarse_codes_(round_up(queries.size(), ScanParams::kQueryAlignment) * code_stride_),
      fine_codes_(queries.size() * code_stride_) {
  collectors.reserve(queries.size());
  for (const float* query : queries)
    collectors.emplace_back(query, dimension, results.k, results.min_score);
}

void TileSearcher::quantize_queries(const HostSegment& segment) {
  if (current_segment_ == &segment) return;
  retire_segment();
  if (deferred_segments_.size() > kMaxDeferredSegmentCount) score_oldest_segment();
  const QuantizedVectors& vectors = segment.get_quantized_vectors();
  queries_.reserve(collectors.size());
  unbounded_collectors_.clear();
  for (TopKCollector& collector : collectors) {
    const size_t offset = queries_.size() * code_stride_;
    const QuantizedQuery quantized(collector.query(), vectors,
                                   get_kernels().search_gemm == GemmKernel::kInt8Acc16,
                                   reinterpret_cast<int8_t*>(&coarse_codes_[offset]),
                                   reinterpret_cast<int8_t*>(&fine_codes_[offset]));
    if (quantized.has_finite_bound()) {
      queries_.push_back({&collector, quantized});
    } else {
      unbounded_collectors_.push_back(&collector);
    }
  }
  current_segment_ = &segment;
}

void TileSearcher::search_rows(const SegmentView& view, size_t begin_row, size_t end_row) {
  const auto& segment = static_cast<const HostSegment&>(*view.segment);
  if (is_k_large_ || view.row_count < QuantizedVectors::kMicroPanelRowCount ||
      view.row_count * kExactScoreCost * kExactScoreCost < segment.size()) {
    const std::vector<uint32_t> rows = view.list_rows(begin_row, end_row);
    if (is_k_large_ || collectors.size() > kMaxDeferringQueryCount ||
        !segment.should_defer_loading(rows)) {
      std::vector<TopKCollector*> all_collectors;
      all_collectors.reserve(collectors.size());
      for (TopKCollector& collector : collectors) all_collectors.push_back(&collector);
      return run_brute_force_scan(segment, rows, all_collectors);
    }
  }
  quantize_queries(segment);
  while (begin_row < end_row) begin_row += search_row_batch(view, begin_row, end_row);
}

size_t TileSearcher::search_row_batch(const SegmentView& view, size_t begin_row, size_t end_row) {
  const HostSegment& segment = *current_segment_;
  if (!queries_.empty()) {
    end_row = std::min(end_row, begin_row + std::clamp(std::bit_floor(scanned_row_count_),
                                                       kMinBatchRowCount, kMaxBatchRowCount));
    const RowId min_id = has_probable_ties_
                             ? std::ranges::min(segment.ids().first(end_row).subspan(begin_row))
                             : INT64_MIN;
    for (ScanQuery& query : queries_) {
      query.update_cutoff(min_id);
      query.candidate_count = 0;
    }
    run_quantized_scan({segment, segment.get_quantized_vectors(), view.row_mask.get(), begin_row,
                        end_row, queries_, coarse_codes_.data(), fine_codes_.data(), code_stride_,
                        error_bound_scale_, min_id, k_ > 0});
  }
  if (!unbounded_collectors_.empty())
    run_brute_force_scan(segment, view.list_rows(begin_row, end_row), unbounded_collectors_);
  // With effective pruning, a row is a candidate with probability up to about 4 k / scanned rows.
  const size_t row_count = end_row - begin_row;
  const size_t expected_candidate_count =
      row_count * std::min(4 * k_, scanned_row_count_ + 1) / (scanned_row_count_ + 1);
  for (ScanQuery& query : queries_) {
    if (!query.deferred_rows &&
        query.candidate_count >
            expected_candidate_count + ceil_div(row_count, kRowsPerExcessCandidate))
      query.deferred_rows.emplace(segment.size());
    // An exact k-th hit prunes the rows that can only tie it and have a greater id.
    if (k_ > 0 && query.candidate_count > expected_candidate_count + row_count / 4) {
      query.collector->flush_candidates();
      has_probable_ties_ = true;
    }
  }
  scanned_row_count_ += row_count;
  return row_count;
}

void TileSearcher::retire_segment() {
  std::erase_if(queries_, [](const ScanQuery& query) { return !query.deferred_rows; });
  if (!queries_.empty())
    deferred_segments_.push_back({current_segment_, std::exchange(queries_, {})});
  current_segment_ = nullptr;
}

void TileSearcher::score_oldest_segment() {
  auto& [segment, queries] = deferred_segments_.front();
  std::vector<const Bitmap*> row_masks;
  std::vector<TopKCollector*> deferring_collectors;
  for (ScanQuery& query : queries) {
    Bitmap& mask = query.deferred_rows->mask;
    query.update_cutoff(INT64_MIN);
    for (size_t word = 0; word < mask.words.size(); ++word) {
      if (query.deferred_rows->upper_bounds[word] < query.cutoff) mask.words[word] = 0;
    }
    row_masks.push_back(&mask);
    deferring_collectors.push_back(query.collector);
  }
  run_masked_scan(*segment, row_masks, deferring_collectors);
  deferred_segments_.erase(deferred_segments_.begin());
}

void TileSearcher::score_deferred_rows() {
  retire_segment();
  while (!deferred_segments_.empty()) score_oldest_segment();
}

}  // namespace gnomon::search
