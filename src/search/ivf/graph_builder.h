#pragma once

#include <span>

#include "search/ivf/partition.h"

namespace gnomon::search::ivf {

/// Whether a graph of a calibrated `partition` fits the memory limit, can be built in reasonable
/// time, and is likely to be faster than the lists.
bool should_build_graph(const Partition& partition);

/// Returns an uncalibrated graph of `partition`, whose rows are those of `views`. The result does
/// not depend on `thread_count`.
Graph build_graph(const Partition& partition, std::span<const SegmentView> views,
                  size_t thread_count);

/// Returns an uncalibrated graph of `partition` with the edges of `source.graph` between its rows.
/// Both partitions must refer to the same segments.
Graph copy_subgraph(const Partition& source, const Partition& partition,
                    std::span<const SegmentView> views);

}  // namespace gnomon::search::ivf
