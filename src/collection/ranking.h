#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "collection/keyword_search.h"
#include "collection/vector_search.h"

namespace gnomon::collection {

/// One query against one snapshot.
struct RankingQuery {
  const ReadContext& context;
  VectorSearcher& vector_searcher;
  std::string_view text;
  /// Shape [1, dimension]. Empty in a keyword search.
  const Matrix& vector;
  const KeywordQuery& keywords;
  const std::optional<KeySet>& allowed_keys;
};

struct RankedPassage {
  RowId key;
  float score;
  std::optional<float> vector_score = {};
};

/// Returns up to `count` passages for each row of `queries`, by descending score. It reads no
/// postings.
std::vector<std::vector<RankedPassage>> rank_by_vectors(const ReadContext& context,
                                                        VectorSearcher& searcher,
                                                        MatrixView queries,
                                                        const std::optional<KeySet>& allowed_keys,
                                                        size_t count,
                                                        std::optional<size_t> max_per_document);
/// Returns up to `count` passages by descending score. `mode` is hybrid or keyword.
std::vector<RankedPassage> rank_passages(const RankingQuery& query, SearchMode mode, size_t count,
                                         std::optional<size_t> max_per_document);

}  // namespace gnomon::collection
