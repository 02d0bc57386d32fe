#pragma once

#include <optional>
#include <span>

#include "search/ivf/partition.h"

namespace gnomon::search::ivf {

/// Measures searches with `partition.graph`, whose rows are those of `views`. The queries are made
/// from `query_rows`, which the searches exclude. Returns nothing if most of them are zero.
std::optional<EffortTable> calibrate_graph(const Partition& partition,
                                           std::span<const SegmentView> views,
                                           std::span<const RowReference> query_rows,
                                           size_t thread_count);

}  // namespace gnomon::search::ivf
