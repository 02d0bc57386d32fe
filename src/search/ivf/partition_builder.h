#pragma once

#include <memory>
#include <span>

#include "search/ivf/partition.h"

namespace gnomon::search::ivf {

/// When a partition gets a graph, which takes several times as long to build as the lists.
enum class GraphPolicy { kNever, kIfFaster, kAlways };

/// Trains, encodes and calibrates a partition of the rows of `views`, which must be HostSegments.
/// The result depends only on the rows.
std::shared_ptr<const Partition> build_partition(std::span<const SegmentView> views, Metric metric,
                                                 size_t thread_count,
                                                 GraphPolicy graph_policy = GraphPolicy::kNever);

/// Returns a partition of `views`, which are a subset of the rows of `source` and are indexed like
/// its segments. The segment of an empty view may be null. The rows keep their lists and their
/// edges to each other. Every stored value is recomputed, so none is derived from the other rows.
std::shared_ptr<const Partition> refit_partition(const Partition& source,
                                                 std::span<const SegmentView> views,
                                                 size_t thread_count);

}  // namespace gnomon::search::ivf
