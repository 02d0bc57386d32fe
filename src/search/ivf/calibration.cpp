#include "search/ivf/calibration.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/cancellation.h"
#include "search/float_mode.h"
#include "search/inner_product.h"
#include "search/ivf/list_selection.h"
#include "search/ivf/partition_search.h"
#include "search/ivf/slot_map.h"

namespace gnomon::search::ivf {
namespace {

constexpr size_t kLevelCount = GapLimits::kLevelCount;

/// One of a sample query's true hits. Scores are in the partition's units.
struct SampleHit {
  float compute_gap(float threshold) const {
    return std::clamp((threshold - list_score) / (list_radius + FLT_MIN), -FLT_MAX, FLT_MAX);
  }

  float score;
  float list_score;
  float list_radius;
  /// The number of lists that are nearer to the query, up to a limit.
  size_t list_rank;
};
/// Best first.
using SampleHits = std::vector<SampleHit>;

SampleHits describe_hits(const Partition& partition, const PartitionQuery& query,
                         std::span<const Hit> hits) {
  const std::vector<uint32_t> nearest_lists = select_nearest_lists(
      partition, query,
      count_nearest_lists(partition, GapLimits::kMaxK, partition.parameters.row_count));
  SampleHits sample_hits;
  for (const Hit hit : hits) {
    const size_t list = partition.find_list(hit.id());
    const size_t rank = std::ranges::find(nearest_lists, list) - nearest_lists.begin();
    sample_hits.push_back({query.convert_score(compute_tie_threshold(hit.score())),
                           query.centroid_scores[list] + partition.list_means[list],
                           partition.list_radii[list], rank});
  }
  return sample_hits;
}

/// Returns the k-th best score among the hits for which `is_found`. If there are fewer, the last
/// hit's score is too high, which errs towards higher limits.
template <class Predicate>
float find_threshold(const SampleHits& hits, size_t k, const Predicate& is_found) {
  for (const SampleHit& hit : hits) {
    if (is_found(hit) && --k == 0) return hit.score;
  }
  return hits.back().score;
}

/// Replays a search up to its second round, and appends the gap that this round must reach for each
/// of the top k hits.
void append_second_round_gaps(const SampleHits& hits, size_t k, size_t nearest_count,
                              float first_limit, std::vector<float>& gaps) {
  const auto is_nearest = [&](const SampleHit& hit) { return hit.list_rank < nearest_count; };
  const float first_threshold = find_threshold(hits, k, is_nearest);
  const auto is_probed = [&](const SampleHit& hit) {
    return is_nearest(hit) || hit.compute_gap(first_threshold) < first_limit;
  };
  const float second_threshold = find_threshold(hits, k, is_probed);
  for (const SampleHit& hit : std::span(hits).first(k))
    gaps.push_back(is_probed(hit) ? -FLT_MAX : hit.compute_gap(second_threshold));
}

/// Returns the values that GapLimits::get_miss_rate of `values` exceed. The rates are lowered by
/// 1.5 standard errors for `sample_count` independent samples.
GapLimits::Quantiles compute_quantiles(std::span<float> values, double sample_count) {
  GapLimits::Quantiles quantiles{};
  const auto value_count = static_cast<double>(values.size());
  for (size_t i = 0; i < quantiles.size(); ++i) {
    const double miss_rate = GapLimits::get_miss_rate(i);
    const double standard_error = std::sqrt(miss_rate * (1 - miss_rate) / sample_count);
    const auto rank =
        static_cast<size_t>(std::max(0.0, miss_rate - 1.5 * standard_error) * value_count);
    std::ranges::nth_element(values, values.begin() + rank, std::greater());
    quantiles[i] = values[rank];
    values = values.first(rank + 1);
  }
  return quantiles;
}

GapLimits compute_limits(const Partition& partition, std::span<const SampleHits> samples) {
  // A query's hits are correlated, so they count as at most this many independent samples.
  constexpr size_t kMaxSamplesPerQuery = 16;
  GapLimits result;
  GapLimits::Quantiles floors{};
  std::vector<float> gaps;
  for (size_t level = kLevelCount; level-- > 0; floors = result.second_limits[level]) {
    const size_t k = size_t{1} << level;
    const auto sample_count =
        static_cast<double>(samples.size() * std::min(kMaxSamplesPerQuery, k));
    gaps.clear();
    for (const SampleHits& hits : samples) {
      for (size_t i = 0; i < k; ++i) gaps.push_back(hits[i].compute_gap(hits[k - 1].score));
    }
    const GapLimits::Quantiles final_gaps = compute_quantiles(gaps, sample_count);
    // After the lists that hold half of the hits, the threshold is nearly final.
    result.first_limits[level] = final_gaps[0];
    // The first round may find all hits of the sample, but other queries still need a limit.
    for (size_t i = 0; k == GapLimits::kMaxK && i < floors.size(); ++i)
      floors[i] = final_gaps[std::max<size_t>(i, 1) - 1];

    gaps.clear();
    for (const SampleHits& hits : samples) {
      append_second_round_gaps(hits, k,
                               count_nearest_lists(partition, k, partition.parameters.row_count),
                               result.first_limits[level], gaps);
    }
    // A filter acts like a larger k, so each limit must also hold for all larger ones.
    std::ranges::transform(compute_quantiles(gaps, sample_count), floors,
                           result.second_limits[level].begin(), std::ranges::max);
  }
  return result;
}

constexpr size_t kSpreadPairsPerQuery = 4;

/// Returns one sample of the square of GapLimits::relative_spread, for a `row` of `list`.
double compute_squared_deviation(const Partition& partition, const PartitionQuery& query,
                                 const float* row, size_t list) {
  const double squared_distance = compute_squared_centroid_distance(partition, query, list);
  const double squared_radius = std::pow(partition.list_radii[list], 2);
  const double score = query.convert_score(
      compute_exact_score(partition.metric, query.values, row, partition.dimension));
  const double deviation =
      score - (query.squared_norm - squared_distance) / 2 - partition.list_means[list];
  return deviation * deviation /
         (squared_radius * std::max(squared_distance, squared_radius) + FLT_MIN);
}

GapLimits::Quantiles measure_probed_fractions(const Partition& partition, const GapLimits& limits,
                                              std::span<const float* const> queries,
                                              std::span<const SampleHits> samples) {
  constexpr size_t kQueryCount = 64;
  constexpr size_t kLevel = 4;
  const QueryTile tile(partition, queries.first(kQueryCount));
  const std::vector<uint32_t>& offsets = partition.list_offsets;
  GapLimits::Quantiles fractions{};
  std::vector<uint32_t> buffer;
  for (size_t quantile = 0; quantile < fractions.size(); ++quantile) {
    const float distance_weight = limits.compute_distance_weight(
        1 << kLevel, GapLimits::get_miss_rate(quantile), partition.parameters.row_count);
    size_t block_count = 0;
    for (size_t i = 0; i < kQueryCount; ++i) {
      for (const uint32_t list :
           select_lists(partition, tile.queries[i],
                        {samples[i][(1 << kLevel) - 1].score,
                         limits.second_limits[kLevel][quantile], distance_weight},
                        buffer))
        block_count += offsets[list + 1] - offsets[list];
    }
    fractions[quantile] = static_cast<float>(block_count) / kQueryCount / offsets.back();
  }
  return fractions;
}

}  // namespace

std::optional<GapLimits> calibrate_partition(const Partition& partition,
                                             std::span<const SegmentView> views, MatrixView queries,
                                             std::span<const RowReference> query_rows,
                                             size_t thread_count) {
  constexpr size_t kQueriesPerTask = 32;
  // Exact search is faster once more than one in this many rows needs an exact score.
  constexpr size_t kMinPruningRatio = 16;
  const SlotMap slot_map(partition, views);
  const size_t row_count = partition.parameters.row_count;
  // A miss rate of zero probes every list. The query's own row is the extra hit.
  const PartitionSearch search = slot_map.create_search(GapLimits::kMaxK + 1, 0, 2.5F);
  std::vector<const float*> query_values(queries.rows());
  for (size_t i = 0; i < queries.rows(); ++i) query_values[i] = queries.row(i).data();
  std::vector<std::vector<Hit>> hits(queries.rows());
  std::atomic<bool> is_effective = true;
  std::vector<WorkCounts> task_counts(ceil_div(hits.size(), kQueriesPerTask));
  parallel_for_blocks(
      hits.size(), kQueriesPerTask, thread_count, [&](IndexRange block, size_t /*worker*/) {
        if (!is_effective) return;
        const FloatModeGuard float_mode;
        const auto counts = search_partition(
            search, std::span(query_values).subspan(block.begin, block.size()),
            std::span(hits).subspan(block.begin, block.size()), [] { check_cancellation(); });
        if (counts &&
            counts->exact_scores / block.size() <= 4 * search.k + row_count / kMinPruningRatio) {
          task_counts[block.begin / kQueriesPerTask] = *counts;
        } else {
          is_effective = false;
        }
      });
  if (!is_effective) return std::nullopt;

  std::vector<SampleHits> samples;
  std::vector<float> distances;
  double squared_deviation_sum = 0;
  for (size_t i = 0; i < hits.size(); ++i) {
    std::erase_if(hits[i], [&](Hit hit) { return hit.id() == slot_map.find_slot(query_rows[i]); });
    const QueryTile tile(partition, {&query_values[i], 1});
    const PartitionQuery& query = tile.queries[0];
    samples.push_back(describe_hits(partition, query, hits[i]));
    distances.push_back(std::sqrt(compute_squared_centroid_distance(
        partition, query, select_nearest_lists(partition, query, 1)[0])));
    for (size_t offset = 1; offset <= kSpreadPairsPerQuery; ++offset) {
      const size_t other = (i + offset) % hits.size();
      const size_t list = partition.find_list(slot_map.find_slot(query_rows[other]));
      squared_deviation_sum +=
          compute_squared_deviation(partition, query, query_values[other], list);
    }
  }
  GapLimits limits = compute_limits(partition, samples);
  std::ranges::sort(distances);
  // The lower threshold of a slightly more distant query already makes it probe enough lists.
  limits.typical_distance = 1.22F * distances[distances.size() / 2] + FLT_EPSILON;
  limits.relative_spread = static_cast<float>(
      std::min(1e6, std::sqrt(squared_deviation_sum / (kSpreadPairsPerQuery * hits.size()))));
  limits.probed_fractions = measure_probed_fractions(partition, limits, query_values, samples);
  WorkCounts total;
  for (const WorkCounts& counts : task_counts) total += counts;
  const auto hit_count = static_cast<float>(hits.size() * search.k);
  limits.refinements_per_hit = static_cast<float>(total.refinements) / hit_count;
  limits.exact_scores_per_hit = static_cast<float>(total.exact_scores) / hit_count;
  return limits;
}

}  // namespace gnomon::search::ivf
