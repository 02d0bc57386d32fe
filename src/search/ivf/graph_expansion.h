#pragma once

#include "search/ivf/candidate_collector.h"

namespace gnomon::search::ivf {

/// Passes to `collector` the graph neighbors of the query's best `search.expansion_count` rows,
/// until those rows no longer change. It skips the probed lists, whose centroid scores must be
/// minus infinity. Most hits in other lists are neighbors of a hit in those.
void expand_best_rows(const PartitionSearch& search, const PartitionQuery& query,
                      CandidateCollector& collector);

}  // namespace gnomon::search::ivf
