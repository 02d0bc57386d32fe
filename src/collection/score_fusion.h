#pragma once

#include "collection/ranking.h"

namespace gnomon::collection {

struct FusedPassage {
  RowId key;
  /// Unset for a pending passage.
  std::optional<float> vector_score;
  /// In standard deviations of the query's vector scores, above their mean over the collection.
  double evidence;
};

/// Returns the union of the top `depth` passages by vector and by keywords, by ascending key.
/// Unlike ranks, scores keep a stray match on one word from counting as much as a full match.
std::vector<FusedPassage> fuse_scores(const RankingQuery& query, size_t depth);

}  // namespace gnomon::collection
