#include "search/ivf/graph_calibration.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/cancellation.h"
#include "search/float_mode.h"
#include "search/ivf/partition_search.h"
#include "search/ivf/slot_map.h"

namespace gnomon::search::ivf {
namespace {

using HitLists = std::vector<std::vector<Hit>>;

/// The queries of a task get no hits unless QueryTile::is_valid.
HitLists search_sample(const PartitionSearch& search, MatrixView queries, size_t thread_count) {
  constexpr size_t kQueriesPerTask = 64;
  std::vector<const float*> query_values(queries.rows());
  for (size_t i = 0; i < queries.rows(); ++i) query_values[i] = queries.row(i).data();
  HitLists hits(queries.rows());
  parallel_for_blocks(
      hits.size(), kQueriesPerTask, thread_count, [&](IndexRange range, size_t /*worker*/) {
        check_cancellation();
        const FloatModeGuard float_mode;
        search_partition(search, std::span(query_values).subspan(range.begin, range.size()),
                         std::span(hits).subspan(range.begin, range.size()), [] {});
      });
  return hits;
}

/// Returns the fraction of the top `k` of `expected_hits` that `hits` lack, plus half of its
/// standard error.
float measure_miss_rate(const HitLists& hits, const HitLists& expected_hits, size_t k) {
  double sum = 0;
  double squared_sum = 0;
  for (size_t i = 0; i < hits.size(); ++i) {
    const auto is_correct = [&](Hit hit) { return !expected_hits[i][k - 1].is_better_than(hit); };
    const auto correct_count =
        expected_hits[i].size() < k ? 0 : std::ranges::count_if(hits[i], is_correct);
    const double miss_rate = 1 - static_cast<double>(correct_count) / static_cast<double>(k);
    sum += miss_rate;
    squared_sum += miss_rate * miss_rate;
  }
  return static_cast<float>((sum + 0.5 * std::sqrt(squared_sum)) /
                            static_cast<double>(hits.size()));
}

EffortTable::MissRates measure_miss_rates(const SlotMap& slot_map, MatrixView queries,
                                          size_t thread_count) {
  // Higher efforts are not measured once the rate is below every supported target.
  constexpr float kMinMeasuredRate = 0.003F;
  // A miss rate of zero probes every list.
  const HitLists expected_hits = search_sample(
      slot_map.create_search(EffortTable::kLevels.back(), 0, 3), queries, thread_count);
  EffortTable::MissRates miss_rates{};
  for (size_t level = 0; level < miss_rates.size(); ++level) {
    const size_t k = EffortTable::kLevels[level];
    auto& rates = miss_rates[level];
    rates.fill(kMinMeasuredRate);
    for (size_t effort = 0; effort < rates.size(); ++effort) {
      PartitionSearch search = slot_map.create_search(k, 0, 0);
      apply_effort(static_cast<double>(effort), search);
      const float rate =
          measure_miss_rate(search_sample(search, queries, thread_count), expected_hits, k);
      if (rate <= kMinMeasuredRate) break;
      for (float& other_rate : std::span(rates).first(effort + 1))
        other_rate = std::max(other_rate, rate);
    }
  }
  return miss_rates;
}

}  // namespace

std::optional<EffortTable> calibrate_graph(const Partition& partition,
                                           std::span<const SegmentView> views,
                                           std::span<const RowReference> query_rows,
                                           size_t thread_count) {
  // A query that is a node would find all of its hits among that node's neighbors.
  SlotMap slot_map(partition, views);
  slot_map.exclude_rows(query_rows);
  std::vector<float> values;
  std::vector<float> row(partition.dimension);
  for (const RowReference query_row : query_rows) {
    slot_map.copy_row(slot_map.find_slot(query_row), row.data());
    if (is_valid_query(partition, row)) values.insert(values.end(), row.begin(), row.end());
  }
  const MatrixView rows(values, partition.dimension);
  if (2 * rows.rows() < query_rows.size()) return std::nullopt;
  Matrix sums(rows.rows(), rows.columns());
  for (size_t i = 0; i < rows.rows(); ++i) {
    const std::vector<float>& mean = partition.standardization.mean;
    const std::span<const float> other_row = rows.row((i + 1) % rows.rows());
    // The sum is as far from the mean as a typical row.
    for (size_t j = 0; j < mean.size(); ++j)
      sums.row(i)[j] = mean[j] + (rows.row(i)[j] - mean[j] + other_row[j] - mean[j]) /
                                     std::numbers::sqrt2_v<float>;
  }
  return EffortTable{measure_miss_rates(slot_map, rows, thread_count),
                     measure_miss_rates(slot_map, sums, thread_count)};
}

}  // namespace gnomon::search::ivf
