#pragma once

#include "core/function_ref.h"
#include "search/segment.h"

/// Maximal marginal relevance (MMR).
namespace gnomon::search {

/// Returns the number of candidates to retrieve for `k` hits. Throws InvalidArgument if `diversity`
/// is out of range.
size_t get_mmr_candidate_count(const Diversity& diversity, size_t k);

/// Returns the indices of up to `k` candidates in selection order, starting with the highest score.
/// `compute_similarity` takes the indices of two candidates.
std::vector<size_t> select_by_mmr(std::span<const float> scores, size_t k, double relevance,
                                  FunctionRef<double(size_t, size_t)> compute_similarity);

/// Selects `options.k` of each query's `candidates`, whose ids must be in `views`.
Hits rerank_by_mmr(const Hits& candidates, const SegmentViews& views, Metric metric,
                   const SearchOptions& options, size_t thread_count);

}  // namespace gnomon::search
