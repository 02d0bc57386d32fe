#pragma once

#include <span>

#include "search/ivf/query_tile.h"

namespace gnomon::search::ivf {

/// A query's coarse estimate of one node's score.
struct NodeEstimate {
  /// Excludes the score of the node's centroid.
  float residual_score;
  /// Includes the score of the node's centroid, and the error margin.
  float upper_bound;
};

/// Sets `estimates[i]` for node `slots[i]`. `value_sum` is the sum of `query.codes.values`, and
/// `error_margin` is in standard deviations.
void score_nodes(const Partition& partition, const PartitionQuery& query, int value_sum,
                 float error_margin, std::span<const uint32_t> slots, NodeEstimate* estimates);

/// Unlike `compute_exact_score`, this accumulates in float. `size` must be a multiple of 128.
float compute_squared_distance(const float* a, const float* b, size_t size);

}  // namespace gnomon::search::ivf
