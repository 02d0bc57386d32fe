#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "search/ivf/candidate_collector.h"

namespace gnomon::search::ivf {

/// Searches a partition for preprocessed `queries`, on one thread. `hits[i]` holds query i's best
/// hits so far, and is replaced by the top k of those and the partition's rows. A query's result
/// does not depend on the other queries. `poll` is called regularly, and may throw.
///
/// Returns nothing, with `hits` unspecified, unless QueryTile::is_valid.
std::optional<WorkCounts> search_partition(const PartitionSearch& search,
                                           std::span<const float* const> queries,
                                           std::span<std::vector<Hit>> hits,
                                           FunctionRef<void()> poll);

}  // namespace gnomon::search::ivf
