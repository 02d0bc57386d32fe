#pragma once

#include <span>

#include "search/cuda/search.h"

namespace gnomon::search::gpu {

/// Indices into the queries of a SearchRequest.
using QueryIndices = std::span<const size_t>;

struct TileShape {
  size_t max_query_count;
  /// Each query has this many results, of up to `k` hits each.
  size_t partition_count;
  size_t k;
};

/// Enqueues a tile's kernels on the workspace's stream. The argument has `queries`, `states`,
/// `partition_count`, `k`, `hits` and `results` set.
using EnqueueTile = FunctionRef<void(SelectionParams)>;
/// Receives one query's output in host memory: `hits` is [partition_count, k], and `results` is
/// [partition_count]. Calls for different queries run concurrently.
using CollectQuery = FunctionRef<void(size_t query, Hit* hits, const SelectionResult* results)>;

/// Searches `query_indices` in tiles, which bounds the scratch memory, and overlaps one tile's
/// kernels with the transfers and host copies of others. Throws for a non-finite query.
void run_tile_pipeline(const SearchRequest& request, const WorkspaceGuard& workspace,
                       QueryIndices query_indices, const TileShape& shape, EnqueueTile enqueue,
                       CollectQuery collect);

}  // namespace gnomon::search::gpu
