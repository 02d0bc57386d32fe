// A query first probes its nearest lists, which gives it a threshold. Each later round probes the
// lists within a wider gap limit. Those rounds visit a list once for all queries that probe it.
// With a graph, the limits are much narrower, and most remaining hits are found through its edges.

#include "search/ivf/partition_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "search/ivf/graph_expansion.h"
#include "search/ivf/list_selection.h"
#include "search/kmeans/training.h"

namespace gnomon::search::ivf {
namespace {

struct Probe {
  uint32_t list;
  uint32_t query;
  float centroid_score;
};

class TileSearch {
 public:
  TileSearch(const PartitionSearch& search, std::span<PartitionQuery> queries,
             std::span<CandidateCollector> collectors, FunctionRef<void()> poll)
      : search_(search),
        partition_(search.partition),
        queries_(queries),
        collectors_(collectors),
        poll_(poll) {
    probes_.reserve(128 * queries.size());
    prefetch_addresses_.reserve(512);
  }

  void probe_lists() {
    // The queries do not share these reads, which are a large part of a search with a graph.
    const size_t nearest_count =
        search_.expansion_count > 0
            ? std::clamp<size_t>(1 + search_.k / 32, 2, 4)
            : count_nearest_lists(partition_, search_.k, search_.eligible_count);
    for (uint32_t query = 0; query < queries_.size(); ++query) {
      probes_.clear();
      const auto lists = select_nearest_lists(partition_, queries_[query], nearest_count);
      centroid_distances_.push_back(lists.empty() ? 0
                                                  : std::sqrt(compute_squared_centroid_distance(
                                                        partition_, queries_[query], lists[0])));
      add_probes(query, lists);
      run_probes();
      collectors_[query].refine_matches();
    }
    const GapLimits& gap_limits = partition_.parameters.gap_limits;
    const double miss_rate = search_.list_miss_rate;
    auto limits_for_k = gap_limits.interpolate_limits(search_.k, miss_rate);
    if (search_.first_limit_factor < 1)
      limits_for_k[0] -= (1 - search_.first_limit_factor) * std::abs(limits_for_k[0]);
    const auto limits_for_one = gap_limits.interpolate_limits(1, miss_rate);
    const float distance_weights[] = {
        0, gap_limits.compute_distance_weight(search_.k, miss_rate, search_.eligible_count)};
    for (size_t round = 0; round < limits_for_k.size(); ++round) {
      select_probes(limits_for_k[round], limits_for_one[round], distance_weights[round]);
      run_probes();
      for (CandidateCollector& collector : collectors_) collector.refine_matches();
    }
  }

 private:
  void add_probes(uint32_t query, std::span<const uint32_t> lists) {
    // Minus infinity excludes a list from later rounds.
    for (const uint32_t list : lists)
      probes_.push_back(
          {list, query, std::exchange(queries_[query].centroid_scores[list], -HUGE_VALF)});
  }

  /// Selects the lists within the gap limit, and sorts the probes by list.
  void select_probes(float limit_for_k, float limit_for_one, float distance_weight) {
    const GapLimits& gap_limits = partition_.parameters.gap_limits;
    probes_.clear();
    for (uint32_t index = 0; index < queries_.size(); ++index) {
      const CandidateCollector& collector = collectors_[index];
      const float limit =
          gap_limits.widen_limit(collector.has_external_threshold() ? limit_for_one : limit_for_k,
                                 centroid_distances_[index]);
      const ListCriterion criterion =
          limit == HUGE_VALF ? ListCriterion{-HUGE_VALF}
                             : ListCriterion{collector.get_threshold(), limit, distance_weight};
      add_probes(index, select_lists(partition_, queries_[index], criterion, selected_lists_));
    }
    if (queries_.size() == 1) return;
    std::vector<uint32_t> lists(probes_.size());
    std::ranges::transform(probes_, lists.begin(), &Probe::list);
    std::vector<Probe> sorted_probes(probes_.size());
    std::ranges::transform(LabelGroups(lists, partition_.get_list_count()).indices,
                           sorted_probes.begin(), [&](uint32_t i) { return probes_[i]; });
    probes_ = std::move(sorted_probes);
  }

  /// Lists the blocks in the order in which `run_probes` first reads them.
  void plan_prefetches() {
    constexpr size_t kPrefetchDistance = 3;
    prefetch_addresses_.clear();
    for (size_t i = 0; i < probes_.size(); ++i) {
      const uint32_t list = probes_[i].list;
      if (i > 0 && list == probes_[i - 1].list) continue;
      for (size_t block = partition_.list_offsets[list]; block < partition_.list_offsets[list + 1];
           ++block)
        prefetch_addresses_.push_back(partition_.get_block(block));
    }
    prefetch_addresses_.insert(prefetch_addresses_.end(), kPrefetchDistance,
                               partition_.blocks.data());
    next_prefetch_ = prefetch_addresses_.data() + kPrefetchDistance;
  }

  void run_probes() {
    constexpr size_t kWorkPerPoll = size_t{1} << 14;
    plan_prefetches();
    for (size_t begin = 0, end = 0; begin < probes_.size(); begin = end) {
      const uint32_t list = probes_[begin].list;
      while (end < probes_.size() && probes_[end].list == list) ++end;
      const std::span probes = std::span(probes_).subspan(begin, end - begin);
      const size_t end_block = partition_.list_offsets[list + 1];
      for (size_t block = partition_.list_offsets[list]; block < end_block;
           block += kMaxScanBlockCount) {
        const size_t block_count = std::min(kMaxScanBlockCount, end_block - block);
        scan_block_range(probes, block, block_count);
        work_since_poll_ += block_count * probes.size();
        if (work_since_poll_ < kWorkPerPoll) continue;
        work_since_poll_ = 0;
        poll_();
      }
    }
  }

  /// All `probes` are of the list that holds the blocks.
  void scan_block_range(std::span<const Probe> probes, size_t first_block, size_t block_count) {
    const uint8_t* const* prefetch_addresses = next_prefetch_;
    next_prefetch_ += block_count;
    for (size_t group_count = ceil_div(probes.size(), kMaxScanQueryCount); group_count > 0;
         --group_count, prefetch_addresses = nullptr) {
      const size_t count = ceil_div(probes.size(), group_count);
      ListEstimate estimates[kMaxScanQueryCount];
      for (size_t i = 0; i < count; ++i)
        estimates[i] = collectors_[probes[i].query].prepare_scan(
            probes[i].list, probes[i].centroid_score, scans_[i]);
      scan_blocks(partition_.layout, partition_.get_block(first_block), block_count,
                  prefetch_addresses, {scans_, count});
      for (size_t i = 0; i < count; ++i) {
        if (scans_[i].match_count > 0)
          collectors_[probes[i].query].add_matches(estimates[i], first_block, scans_[i]);
      }
      probes = probes.subspan(count);
    }
  }

  const PartitionSearch& search_;
  const Partition& partition_;
  std::span<PartitionQuery> queries_;
  std::span<CandidateCollector> collectors_;
  FunctionRef<void()> poll_;
  /// From each query to its nearest centroid.
  std::vector<float> centroid_distances_;
  std::vector<Probe> probes_;
  std::vector<uint32_t> selected_lists_;
  std::vector<const uint8_t*> prefetch_addresses_;
  const uint8_t* const* next_prefetch_ = nullptr;
  size_t work_since_poll_ = 0;
  BlockScan scans_[kMaxScanQueryCount];
};

/// Whether `query` is much nearer to the rows' mean than the rows are. Its hits are then scattered
/// over many lists, and are not each other's neighbors in the graph.
bool is_near_mean(const Partition& partition, const PartitionQuery& query) {
  const float typical_distance = partition.parameters.gap_limits.typical_distance;
  // Under an inner product, queries are scaled to the rows' length, so few are near the mean.
  const float max_ratio = partition.metric == Metric::kL2 ? 0.7F : 0.35F;
  return query.squared_norm < max_ratio * typical_distance * typical_distance;
}

std::optional<WorkCounts> search_tile(const PartitionSearch& search,
                                      std::span<const float* const> queries,
                                      std::span<std::vector<Hit>> hits, FunctionRef<void()> poll,
                                      bool is_conservative) {
  QueryTile tile(search.partition, queries);
  if (!tile.is_valid) return std::nullopt;
  std::vector<CandidateCollector> collectors;
  collectors.reserve(queries.size());
  for (size_t i = 0; i < queries.size(); ++i)
    collectors.emplace_back(search, tile.queries[i], hits[i], is_conservative);
  TileSearch(search, tile.queries, collectors, poll).probe_lists();
  WorkCounts counts;
  for (size_t i = 0; i < queries.size(); ++i) {
    if (search.expansion_count > 0 && search.fallback_miss_rate > 0 &&
        is_near_mean(search.partition, tile.queries[i])) {
      PartitionSearch fallback_search = search;
      fallback_search.list_miss_rate = std::min(search.list_miss_rate, search.fallback_miss_rate);
      fallback_search.error_margin = std::max(search.error_margin, 2.5F);
      fallback_search.first_limit_factor = 1;
      fallback_search.fallback_miss_rate = 0;
      search_tile(fallback_search, queries.subspan(i, 1), hits.subspan(i, 1), poll, false);
      continue;
    }
    if (search.expansion_count > 0) expand_best_rows(search, tile.queries[i], collectors[i]);
    if (collectors[i].finish() || is_conservative) {
      hits[i] = std::move(collectors[i].hits);
    } else {
      search_tile(search, queries.subspan(i, 1), hits.subspan(i, 1), poll, true);
    }
    counts += collectors[i].counts;
  }
  return counts;
}

}  // namespace

std::optional<WorkCounts> search_partition(const PartitionSearch& search,
                                           std::span<const float* const> queries,
                                           std::span<std::vector<Hit>> hits,
                                           FunctionRef<void()> poll) {
  return search_tile(search, queries, hits, poll, false);
}

}  // namespace gnomon::search::ivf
