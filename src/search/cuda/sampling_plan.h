#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "search/segment.h"

namespace gnomon::search::gpu {

/// Parameters for estimating a threshold that slightly more than k rows reach. A sampling pass
/// computes the maximum estimated score of `sample_count` groups of `rows_per_sample` rows, and the
/// threshold is the `rank`-th largest of those. The exact scores later verify it.
struct SamplingPlan {
  /// Returns nullopt if the search should use brute force. `oversampling_factor` multiplies the
  /// number of rows that should reach the threshold.
  static std::optional<SamplingPlan> create(const SegmentViews& views, size_t k,
                                            size_t oversampling_factor);

  /// The interval between sampled row blocks.
  uint32_t block_stride;
  /// Indexed by view.
  std::vector<uint32_t> sampled_block_counts;
  /// Per query.
  uint32_t sample_count;
  uint32_t rows_per_sample;
  uint32_t rank;
  /// The expected number of rows whose score reaches the threshold.
  size_t rows_above_threshold;
};

}  // namespace gnomon::search::gpu
