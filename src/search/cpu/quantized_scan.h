#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/amx.h"
#include "search/cpu/quantized_query.h"
#include "search/cpu/top_k_collector.h"

namespace gnomon::search {

/// One query's candidates in a segment, kept as a bitmap so that run_masked_scan can score them
/// together with those of other queries.
struct DeferredRows {
  explicit DeferredRows(size_t row_count)
      : mask(row_count, false), upper_bounds(mask.words.size(), -HUGE_VALF) {}

  /// Adds row `first_row + i` for each bit i of `row_bits`. They must be in one word of `mask`.
  void add_rows(size_t first_row, uint64_t row_bits, float upper_bound) {
    mask.words[first_row / 64] |= row_bits << first_row % 64;
    upper_bounds[first_row / 64] = std::max(upper_bounds[first_row / 64], upper_bound);
  }

  Bitmap mask;
  /// The maximum over each word of `mask`, comparable with ScanQuery::cutoff.
  std::vector<float> upper_bounds;
  /// Exceeds the coarse upper bound of every row in `mask`.
  float coarse_limit = -HUGE_VALF;
  /// The number of tiles that could be deferred without refinement.
  size_t tile_count = 0;
};

struct ScanQuery {
  void update_cutoff(RowId min_id) {
    cutoff = quantized.coarse.bound.compute_cutoff(collector->get_threshold(min_id),
                                                   quantized.centroid_dot);
  }

  TopKCollector* collector;
  QuantizedQuery quantized = {};
  /// The collector's threshold, converted by ErrorBound::compute_cutoff.
  float cutoff = 0;
  /// Incremented for each row that the scan passes to `collector` or `deferred_rows`.
  size_t candidate_count = 0;
  /// If set, it receives the candidates that would not raise the collector's threshold.
  std::optional<DeferredRows> deferred_rows = {};
  /// The number of consecutive SIMD vectors of rows in which the fine codes pruned no row.
  size_t unpruned_count = 0;
};

/// A range of a segment's rows and a tile of queries.
struct ScanParams {
  /// AMX needs the query count and the quads per query padded to multiples of these.
  static constexpr size_t kQueryAlignment = amx::kBlockSize;
  static constexpr size_t kQuadAlignment = amx::kTileSize;

  const HostSegment& segment;
  const QuantizedVectors& vectors;
  /// Null selects all rows.
  const Bitmap* row_mask;
  /// A multiple of QuantizedVectors::kPanelRowCount.
  size_t begin_row;
  size_t end_row;
  std::span<ScanQuery> queries;
  /// [query, code_stride] quads. `coarse_codes` is padded with zeros to the alignments above.
  const int32_t* coarse_codes;
  const int32_t* fine_codes;
  size_t code_stride;
  /// A candidate's lower bound is its estimate minus this fraction of the error bound.
  float error_bound_scale;
  /// At most the id of each row in the range.
  RowId min_id;
  /// False in a range search, whose thresholds do not depend on the candidates.
  bool uses_lower_bounds;
};

/// Passes each query's collector the rows whose upper bound reaches its threshold.
void run_quantized_scan(const ScanParams& params);

}  // namespace gnomon::search
