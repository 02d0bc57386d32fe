#include "search/mmr.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/parallel.h"
#include "search/float_mode.h"
#include "search/id_lookup.h"
#include "search/inner_product.h"
#include "search/result_handler.h"

namespace gnomon::search {

std::vector<size_t> select_by_mmr(std::span<const float> scores, size_t k, double relevance,
                                  FunctionRef<double(size_t, size_t)> compute_similarity) {
  struct Candidate {
    size_t index;
    double max_similarity;  // Over the candidates selected so far.
  };
  std::vector<Candidate> unselected(scores.size());
  for (size_t index = 0; index < unselected.size(); ++index) unselected[index] = {index, -HUGE_VAL};
  const auto compute_mmr_score = [&](const Candidate& candidate) {
    return relevance * scores[candidate.index] - (1 - relevance) * candidate.max_similarity;
  };
  std::vector<size_t> selected;
  while (selected.size() < k && !unselected.empty()) {
    const auto best = selected.empty()
                          ? unselected.begin() + (std::ranges::max_element(scores) - scores.begin())
                          : std::ranges::max_element(unselected, {}, compute_mmr_score);
    const size_t index = best->index;
    selected.push_back(index);
    unselected.erase(best);
    for (Candidate& candidate : unselected) {
      candidate.max_similarity =
          std::max(candidate.max_similarity, compute_similarity(index, candidate.index));
    }
  }
  return selected;
}

size_t get_mmr_candidate_count(const Diversity& diversity, size_t k) {
  if (std::isnan(diversity.relevance) || diversity.relevance < 0 || diversity.relevance > 1) {
    throw_error<InvalidArgument>("MMR relevance is {}; expected 0 to 1", diversity.relevance);
  }
  const size_t candidate_count =
      diversity.candidates.value_or(std::max<size_t>(saturating_multiply(k, 4), 20));
  if (candidate_count < k)
    throw_error<InvalidArgument>("MMR candidate count is {}; expected at least k = {}",
                                 candidate_count, k);
  return candidate_count;
}

Hits rerank_by_mmr(const Hits& candidates, const SegmentViews& views, Metric metric,
                   const SearchOptions& options, size_t thread_count) {
  // Omits the threshold: the candidates already satisfy it, and it assumes hits in score order.
  const SearchOptions result_options{.stop = options.stop};
  ResultHandler results(candidates.queries, std::min(options.k, candidates.per_query), metric,
                        result_options);
  results.allocate_hits();
  parallel_for(
      results.k > 0 ? candidates.queries : 0, thread_count, [&](size_t query, size_t /*worker*/) {
        results.poll_callbacks(false);
        const FloatModeGuard float_mode;
        const size_t offset = query * candidates.per_query;
        const std::span ids(&candidates.ids[offset], candidates.counts[query]);
        std::vector<float> scores(ids.size());
        for (size_t i = 0; i < ids.size(); ++i)
          scores[i] = convert_score(metric, candidates.scores[offset + i]);
        const Matrix vectors = reconstruct_batch(views, ids, views[0].segment->dimension(), 1);
        const auto compute_similarity = [&](size_t i, size_t j) {
          return compute_exact_score(metric, vectors.row(i).data(), vectors.row(j).data(),
                                     vectors.columns());
        };
        std::vector<Hit> hits;
        for (const size_t i :
             select_by_mmr(scores, results.k, options.diversity->relevance, compute_similarity)) {
          hits.push_back(Hit::encode(scores[i], ids[i]));
        }
        results.set_hits(query, hits);
      });
  return results.finish();
}

}  // namespace gnomon::search
