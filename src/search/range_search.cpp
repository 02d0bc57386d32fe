#include "search/range_search.h"

#include <algorithm>

#include "core/errors.h"
#include "search/float_mode.h"
#include "search/id_lookup.h"
#include "search/score.h"

namespace gnomon::search {
namespace {

/// A query that returns k hits is searched again with k multiplied by this.
constexpr size_t kRangeGrowthFactor = 16;

SearchOptions to_search_options(const RangeSearchOptions& options) {
  return {.min_score = options.min_score,
          .max_distance = options.max_distance,
          .stop = options.stop,
          .on_progress = options.on_progress};
}

/// Releases the memory of each list once it is copied.
RangeHits concatenate_hit_lists(std::vector<std::vector<Hit>> lists, Metric metric) {
  RangeHits hits;
  hits.offsets.reserve(lists.size() + 1);
  hits.offsets.push_back(0);
  for (const std::vector<Hit>& list : lists)
    hits.offsets.push_back(hits.offsets.back() + list.size());
  hits.ids.reserve(hits.offsets.back());
  hits.scores.reserve(hits.offsets.back());
  for (std::vector<Hit>& list : lists) {
    for (const Hit hit : std::exchange(list, {})) {
      hits.ids.push_back(hit.id());
      hits.scores.push_back(convert_score(metric, hit.score()));
    }
  }
  return hits;
}

}  // namespace

void validate_range_options(Metric metric, const RangeSearchOptions& options) {
  validate_thresholds(metric, to_search_options(options));
  if (options.min_score || options.max_distance) return;
  throw_error<InvalidArgument>("{} is required for the metric {:?}",
                               metric == Metric::kL2 ? "max_distance" : "min_score",
                               name_of(metric));
}

std::vector<std::vector<Hit>> search_within_threshold(const ResidentSnapshot& snapshot,
                                                      const SegmentViews& views,
                                                      const VectorBatch& queries, size_t k,
                                                      const RangeSearchOptions& options) {
  const FloatModeGuard float_mode;
  const SearchOptions search_options = to_search_options(options);
  ResultHandler results(queries.row_count, std::min(k, count_rows(views)), snapshot.metric,
                        search_options);
  results.poll_callbacks(false);
  snapshot.backend->search(views, queries, results);
  return results.take_hit_lists();
}

RangeHits search_range(const ResidentSnapshot& snapshot, const VectorBatch& queries,
                       const RangeSearchOptions& options) {
  const FloatModeGuard float_mode;
  const SegmentViews views = apply_filter(snapshot.views, options.filter);
  size_t k = snapshot.backend->get_initial_range_k();
  std::vector<std::vector<Hit>> lists =
      search_within_threshold(snapshot, views, queries, k, options);
  RangeSearchOptions retry_options = options;
  retry_options.on_progress = {};
  for (; k < count_rows(views); k *= kRangeGrowthFactor) {
    const auto is_truncated = [&](const std::vector<Hit>& list) { return list.size() == k; };
    // Retries consecutive ranges of queries, since those in GPU memory cannot be gathered here.
    for (auto end = lists.begin(); end != lists.end();) {
      const auto begin = std::find_if(end, lists.end(), is_truncated);
      end = std::find_if_not(begin, lists.end(), is_truncated);
      if (begin == end) break;
      const VectorBatch batch =
          queries.slice(begin - lists.begin(), end - begin, snapshot.dimension);
      std::ranges::move(
          search_within_threshold(snapshot, views, batch, k * kRangeGrowthFactor, retry_options),
          begin);
    }
  }
  if (options.on_progress) options.on_progress(queries.row_count, queries.row_count);
  return concatenate_hit_lists(std::move(lists), snapshot.metric);
}

}  // namespace gnomon::search
