#pragma once

#include <optional>
#include <span>

#include "search/ivf/partition.h"

namespace gnomon::search::ivf {

/// Measures the gap limits of `partition`, whose rows are those of `views`, with some of its own
/// rows as `queries`. They should not have been used to train the centroids. Returns nothing if the
/// codes prune too few rows to be faster than exact search.
std::optional<GapLimits> calibrate_partition(const Partition& partition,
                                             std::span<const SegmentView> views, MatrixView queries,
                                             std::span<const RowReference> query_rows,
                                             size_t thread_count);

}  // namespace gnomon::search::ivf
