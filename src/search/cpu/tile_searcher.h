#pragma once

#include <span>
#include <vector>

#include "search/cpu/quantized_scan.h"
#include "search/result_handler.h"

namespace gnomon::search {

/// Searches a tile of queries on one thread. A query with too many candidates, as in a tight
/// cluster, defers them, so that the tile's queries can score them together.
/// The worst case therefore costs one quantized scan plus brute force.
class TileSearcher {
 public:
  /// `total_row_count` is the number of eligible rows in all segments. ScanParams describes
  /// `error_bound_scale`.
  TileSearcher(std::span<const float* const> queries, size_t dimension,
               const ResultHandler& results, size_t total_row_count, float error_bound_scale);

  /// `begin_row` must be a multiple of QuantizedVectors::kPanelRowCount.
  void search_rows(const SegmentView& view, size_t begin_row, size_t end_row);

  /// Must be called after the last `search_rows`.
  void score_deferred_rows();

  /// One per query, in the order of the constructor's `queries`.
  std::vector<TopKCollector> collectors;

 private:
  struct DeferredSegment {
    const HostSegment* segment;
    /// Each has `deferred_rows`.
    std::vector<ScanQuery> queries;
  };

  /// Clears `queries_`, and moves those with deferred rows to `deferred_segments_`.
  void retire_segment();
  void score_oldest_segment();
  void quantize_queries(const HostSegment& segment);
  /// Searches a prefix of [begin_row, end_row), and returns its length.
  size_t search_row_batch(const SegmentView& view, size_t begin_row, size_t end_row);

  /// Zero in a range search, whose threshold does not rise.
  size_t k_;
  /// Whether k is too large a fraction of the rows for pruning to be faster than brute force.
  bool is_k_large_;
  float error_bound_scale_;
  size_t scanned_row_count_ = 0;
  /// The segment for which the queries are quantized.
  const HostSegment* current_segment_ = nullptr;
  std::vector<ScanQuery> queries_;
  std::vector<DeferredSegment> deferred_segments_;
  /// The queries that use brute force, since their error bound for the segment is not finite.
  std::vector<TopKCollector*> unbounded_collectors_;
  /// Whether a batch has had so many candidates that their scores may be tied.
  bool has_probable_ties_ = false;
  size_t code_stride_;
  AlignedArray<int32_t> coarse_codes_;
  AlignedArray<int32_t> fine_codes_;
};

}  // namespace gnomon::search
