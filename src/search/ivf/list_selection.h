#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "search/ivf/query_tile.h"

namespace gnomon::search::ivf {

/// Returns how many of its nearest lists a query probes first: enough for a useful threshold.
inline size_t count_nearest_lists(const Partition& partition, size_t k, size_t eligible_count) {
  return std::max<size_t>(4, ceil_div(3 * k * partition.get_list_count(), eligible_count));
}

/// Returns up to `count` lists with the highest mean scores, best first.
std::vector<uint32_t> select_nearest_lists(const Partition& partition, const PartitionQuery& query,
                                           size_t count);

/// Selects the lists whose gap from `threshold` is below `limit`, or below `distance_weight` times
/// their distance from the query. See GapLimits.
struct ListCriterion {
  float threshold;
  float limit = 0;
  float distance_weight = 0;
};

/// Returns the lists in ascending order, in `buffer`.
std::span<uint32_t> select_lists(const Partition& partition, const PartitionQuery& query,
                                 ListCriterion criterion, std::vector<uint32_t>& buffer);

}  // namespace gnomon::search::ivf
