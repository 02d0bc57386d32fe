#pragma once

#include "search/device_selection.h"

/// Range search, as a top-k search with a threshold on any back end.
namespace gnomon::search {

/// Throws InvalidArgument unless `options` has the threshold that applies to `metric`.
void validate_range_options(Metric metric, const RangeSearchOptions& options);

/// Returns the top `k` hits of each query among `views` that are within the threshold, with
/// internal scores. `views` are on the device of `snapshot`. `options.filter` is not read.
std::vector<std::vector<Hit>> search_within_threshold(const ResidentSnapshot& snapshot,
                                                      const SegmentViews& views,
                                                      const VectorBatch& queries, size_t k,
                                                      const RangeSearchOptions& options);

/// Implements Index::range_search.
RangeHits search_range(const ResidentSnapshot& snapshot, const VectorBatch& queries,
                       const RangeSearchOptions& options);

}  // namespace gnomon::search
