#include "search/ivf/search_plan.h"

#include <algorithm>
#include <cmath>

#include "kernels/dispatch.h"
#include "search/cpu/search.h"
#include "search/float_mode.h"
#include "search/inner_product.h"
#include "search/ivf/partition_search.h"
#include "search/ivf/streaming_search.h"
#include "search/matrix_slice.h"
#include "search/top_k.h"

namespace gnomon::search::ivf {
namespace {

/// A tile's queries share each read of a list, and their tables should fit in a core's cache.
constexpr size_t kMaxTileSize = 256;
/// The fraction of the allowed misses for lists that are not probed. The codes' errors take the
/// rest.
constexpr double kListMissFraction = 0.85;

/// Returns the margin, in standard deviations, for which a row at the threshold is pruned with a
/// probability of at most `miss_rate` / 2. Most hits are well above the threshold, so far fewer are
/// lost. With a small k, the threshold is itself less certain.
float compute_error_margin(double miss_rate, size_t k) {
  const double probability = miss_rate * std::min(0.5, 0.1 + 0.04 * k);
  return static_cast<float>(std::max(compute_normal_quantile(probability), 1.5));
}

}  // namespace

SearchPlan::SearchPlan(const IvfIndex& index, const SegmentViews& views, MatrixView queries,
                       Metric metric, double recall, size_t thread_count, ResultHandler& results,
                       bool avoids_loading)
    : views_(views),
      queries_(queries),
      metric_(metric),
      thread_count_(thread_count),
      results_(results),
      avoids_loading_(avoids_loading) {
  const size_t tile_count = round_up(ceil_div(queries.rows(), kMaxTileSize), thread_count);
  tile_size_ = ceil_div(queries.rows(), tile_count);
  // A threshold leaves only the hits with high scores, which have wider gaps.
  const double list_miss_rate =
      kListMissFraction * (1 - recall) * (std::isinf(results.min_score) ? 1 : 0.4);
  const float error_margin = compute_error_margin(1 - recall, results.k);
  IvfIndex::Coverage coverage = index.match_views(views);
  exact_views_ = std::move(coverage.uncovered_views);
  for (size_t entry = 0; entry < coverage.entry_views.size(); ++entry) {
    const Partition& partition = *index.get_entries()[entry].partition;
    plan_partition({partition,
                    {},
                    coverage.entry_row_counts[entry],
                    results.k,
                    results.min_score,
                    list_miss_rate,
                    error_margin},
                   coverage.entry_views[entry], 1 - recall);
  }
}

bool SearchPlan::must_stream(const SegmentView& view) const {
  return avoids_loading_ && static_cast<const HostSegment&>(*view.segment).loads_rows_on_demand();
}

void SearchPlan::plan_partition(PartitionSearch search, std::span<const SegmentView* const> views,
                                double miss_rate) {
  // The graph was calibrated with nearly all rows, and without a threshold from elsewhere.
  constexpr double kMinGraphSelectivity = 0.9;
  const Partition& partition = search.partition;
  if (search.eligible_count == 0) return;
  const double selectivity = static_cast<double>(search.eligible_count) /
                             static_cast<double>(partition.parameters.row_count);
  if (partition.graph && selectivity >= kMinGraphSelectivity && std::isinf(search.min_score) &&
      partition_searches_.empty()) {
    if (const auto effort = partition.graph->effort_table.find_effort(
            search.k, miss_rate * selectivity * selectivity))
      apply_effort(*effort, search);
  }
  const bool has_lists = partition.get_list_count() > 0;
  const auto must_stream_view = [&](const SegmentView* view) {
    return has_lists && view != nullptr && must_stream(*view);
  };
  bool uses_codes = has_lists && search.eligible_count > search.k;
  if (const Costs costs = estimate_costs(search);
      uses_codes && costs.exact_search < costs.code_search) {
    // A scan of all codes with a wide margin is nearly exact, and reads few rows from a file.
    search.list_miss_rate = 0;
    search.error_margin = 4;
    search.expansion_count = 0;
    uses_codes = std::ranges::any_of(views, must_stream_view) &&
                 estimate_costs(search).code_search < costs.streaming_search;
  }
  if (!uses_codes) {
    for (const SegmentView* view : views) {
      if (view != nullptr)
        (must_stream_view(view) ? streamed_views_ : exact_views_).push_back(*view);
    }
    return;
  }
  std::vector<SegmentAccess>& segments = segment_tables_.emplace_back();
  segments.reserve(views.size());
  for (const SegmentView* view : views) {
    SegmentAccess& access = segments.emplace_back();
    if (view == nullptr) continue;
    access = {static_cast<const HostSegment*>(view->segment.get()), view->row_mask.get(),
              view->segment->ids().data()};
  }
  search.segments = segments;
  partition_searches_.push_back(search);
}

SearchPlan::Costs SearchPlan::estimate_costs(const PartitionSearch& search) const {
  const Partition& partition = search.partition;
  // A tile's queries share each read.
  const auto dimension = static_cast<double>(partition.dimension);
  const auto padded_dimension = static_cast<double>(partition.layout.padded_dimension);
  const auto query_count = static_cast<double>(tile_size_);
  const double int8_cost = get_kernels().search_gemm == GemmKernel::kAmxInt8 ? 0.002 : 0.009;
  const double int8_row_cost = 0.3 + dimension * (int8_cost + 0.04 / query_count);
  const double float_row_cost = 5 + dimension * (0.06 + 0.3 / query_count);
  const double code_row_cost = 0.4 + padded_dimension * (0.002 + 0.002 / query_count);
  const double refinement_cost =
      (9 + 0.015 * padded_dimension) * search.error_margin * search.error_margin;
  const double exact_score_cost = 50 + 0.6 * dimension;

  const GapLimits& limits = partition.parameters.gap_limits;
  const auto row_count = static_cast<double>(partition.parameters.row_count);
  const auto k = static_cast<double>(results_.k);
  const double selectivity = static_cast<double>(search.eligible_count) / row_count;
  const double exact_cost =
      row_count * std::min(int8_row_cost, selectivity * float_row_cost) + 2 * k * exact_score_cost;
  const double probed_fraction = std::min(
      1.0, limits.estimate_probed_fraction(search.list_miss_rate) / std::sqrt(selectivity));
  const double code_cost = 15 * padded_dimension + row_count * probed_fraction * code_row_cost +
                           (k + 5) * limits.refinements_per_hit * refinement_cost +
                           k * limits.exact_scores_per_hit * exact_score_cost;
  const double streamed_row_cost = 0.25 * dimension + (1000 + 2 * dimension) / query_count;
  return {exact_cost, row_count * selectivity * streamed_row_cost, code_cost};
}

std::vector<std::vector<Hit>> SearchPlan::search_exactly(const SegmentViews& views,
                                                         MatrixView queries,
                                                         size_t thread_count) const {
  SearchOptions options{.stop = results_.get_stop_token()};
  (metric_ == Metric::kL2 ? options.max_distance : options.min_score) =
      convert_score(metric_, results_.min_score);
  ResultHandler results(queries.rows(), std::min(results_.k, count_rows(views)), metric_, options);
  search_on_cpu(views, queries, thread_count, results);
  return results.take_hit_lists();
}

void SearchPlan::search_tile(IndexRange range, size_t thread_count, bool is_calling_thread) const {
  const auto poll = [&] { results_.poll_callbacks(is_calling_thread); };
  poll();
  const FloatModeGuard float_mode;
  const MatrixView queries = slice_rows(queries_, range);
  std::vector<const float*> query_values(range.size());
  for (size_t i = 0; i < range.size(); ++i) query_values[i] = queries.row(i).data();
  std::vector<std::vector<Hit>> hits(range.size());
  const bool are_queries_valid =
      std::ranges::all_of(partition_searches_, [&](const PartitionSearch& search) {
        return search_partition(search, query_values, hits, poll).has_value();
      });
  const auto merge_exact_hits = [&](const SegmentViews& exact_views,
                                    const SegmentViews& streamed_views) {
    if (!streamed_views.empty())
      search_by_streaming(streamed_views, queries, results_.k, results_.min_score, hits, poll);
    if (exact_views.empty()) return;
    const auto exact_hits = search_exactly(exact_views, queries, thread_count);
    for (size_t i = 0; i < hits.size(); ++i) {
      hits[i].insert(hits[i].end(), exact_hits[i].begin(), exact_hits[i].end());
      hits[i].resize(sort_top_k(hits[i], results_.k).size());
    }
  };
  if (are_queries_valid) {
    merge_exact_hits(exact_views_, streamed_views_);
  } else {
    std::ranges::fill(hits, std::vector<Hit>());
    SegmentViews exact_views;
    SegmentViews streamed_views;
    for (const SegmentView& view : views_)
      (must_stream(view) ? streamed_views : exact_views).push_back(view);
    merge_exact_hits(exact_views, streamed_views);
  }
  for (size_t i = 0; i < hits.size(); ++i)
    results_.set_hits(range.begin + i,
                      std::span(hits[i]).first(std::min(hits[i].size(), results_.k)));
}

void SearchPlan::run() const {
  if (partition_searches_.empty() && streamed_views_.empty())
    return search_on_cpu(views_, queries_, thread_count_, results_);
  results_.allocate_hits();
  const size_t threads_per_tile =
      std::max<size_t>(1, thread_count_ / ceil_div(queries_.rows(), tile_size_));
  parallel_for_blocks(
      queries_.rows(), tile_size_, thread_count_,
      [&](IndexRange range, size_t worker) { search_tile(range, threads_per_tile, worker == 0); });
}

}  // namespace gnomon::search::ivf
