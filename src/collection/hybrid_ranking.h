#pragma once

#include "collection/ranking.h"

namespace gnomon::collection {

/// `rank_hybrid` raises a lower `min_depth` to this one.
inline constexpr size_t kMinFusionDepth = 100;

/// Ranks the union of the top passages by vector and by keywords, of which it takes at least
/// `min_depth` each. Scores are between 0 and 1.
std::vector<RankedPassage> rank_hybrid(const RankingQuery& query, size_t min_depth);

}  // namespace gnomon::collection
