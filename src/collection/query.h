#pragma once

#include "gnomon/collection.h"

namespace gnomon::collection {

class Storage;

/// Implements Collection::search_batch.
std::vector<std::vector<PassageHit>> search_collection(Storage& storage,
                                                       std::span<const std::string_view> queries,
                                                       MatrixView vectors,
                                                       const QueryOptions& options);

/// The minimum number of hits that a reranker scores.
inline constexpr size_t kMinRerankCandidateCount = 50;
/// Rejects a blank query, a count of 0, and a `min_score` that is NaN.
void validate_queries(std::span<const std::string_view> queries, size_t k,
                      std::optional<size_t> max_per_document, std::optional<float> min_score);
void apply_min_score(std::vector<PassageHit>& hits, std::optional<float> min_score);
/// Replaces each hit's score with the reranker's. Returns indices into `hits` by descending score.
std::vector<size_t> rerank_hits(std::span<PassageHit> hits, std::string_view query,
                                const Reranker& reranker, const std::stop_token& stop);

}  // namespace gnomon::collection
