#include "collection/ranking.h"

#include <algorithm>
#include <unordered_map>

#include "collection/hybrid_ranking.h"
#include "core/cancellation.h"

namespace gnomon::collection {
namespace {

std::vector<RankedPassage> to_ranked_passages(std::span<const search::Hit> hits, SearchMode mode) {
  std::vector<RankedPassage> passages;
  passages.reserve(hits.size());
  for (const search::Hit hit : hits) {
    passages.push_back({hit.id(), hit.score(),
                        mode == SearchMode::kVector ? std::optional(hit.score()) : std::nullopt});
  }
  return passages;
}

void limit_passages_per_document(const ReadContext& context, size_t max_count,
                                 std::vector<RankedPassage>& passages) {
  std::unordered_map<std::optional<RowId>, size_t> counts;
  std::erase_if(passages, [&](const RankedPassage& passage) {
    check_cancellation(context.stop);
    return ++counts[context.connection.database().run("SELECT document FROM passages WHERE key = ?",
                                                      {passage.key})] > max_count;
  });
}

/// `rank_to_depth(depth)` returns fewer than `depth` passages only if there are no others.
std::vector<RankedPassage> rank_with_document_limit(
    const ReadContext& context, size_t initial_depth, size_t count,
    std::optional<size_t> max_per_document,
    FunctionRef<std::vector<RankedPassage>(size_t)> rank_to_depth) {
  constexpr size_t kDepthGrowthFactor = 8;
  for (size_t depth = initial_depth;; depth *= kDepthGrowthFactor) {
    std::vector<RankedPassage> passages = rank_to_depth(depth);
    const bool is_exhaustive = passages.size() < depth;
    if (max_per_document) limit_passages_per_document(context, *max_per_document, passages);
    if (passages.size() < count && !is_exhaustive) continue;
    passages.resize(std::min(passages.size(), count));
    return passages;
  }
}

}  // namespace

std::vector<std::vector<RankedPassage>> rank_by_vectors(const ReadContext& context,
                                                        VectorSearcher& searcher,
                                                        MatrixView queries,
                                                        const std::optional<KeySet>& allowed_keys,
                                                        size_t count,
                                                        std::optional<size_t> max_per_document) {
  auto hits = searcher.search_batch(context, queries, count, allowed_keys);
  std::vector<std::vector<RankedPassage>> rankings;
  rankings.reserve(queries.rows());
  for (size_t row = 0; row < queries.rows(); ++row) {
    const MatrixView query(queries.row(row), queries.columns());
    rankings.push_back(
        rank_with_document_limit(context, count, count, max_per_document, [&](size_t depth) {
          if (depth > count)
            hits[row] = searcher.search_batch(context, query, depth, allowed_keys)[0];
          return to_ranked_passages(hits[row], SearchMode::kVector);
        }));
  }
  return rankings;
}

std::vector<RankedPassage> rank_passages(const RankingQuery& query, SearchMode mode, size_t count,
                                         std::optional<size_t> max_per_document) {
  const bool is_hybrid = mode == SearchMode::kHybrid;
  return rank_with_document_limit(
      query.context, is_hybrid ? std::max(count, kMinFusionDepth) : count, count, max_per_document,
      [&](size_t depth) {
        return is_hybrid
                   ? rank_hybrid(query, depth)
                   : to_ranked_passages(query.keywords.search(depth, query.allowed_keys), mode);
      });
}

}  // namespace gnomon::collection
