#pragma once

#include "search/ivf/candidate_collector.h"
#include "search/ivf/ivf_index.h"

namespace gnomon::search::ivf {

/// One call of IvfIndex::search: for each partition, whether its codes or exact search are faster,
/// and how the queries are divided among threads.
class SearchPlan {
 public:
  SearchPlan(const IvfIndex& index, const SegmentViews& views, MatrixView queries, Metric metric,
             double recall, size_t thread_count, ResultHandler& results, bool avoids_loading);

  void run() const;

 private:
  /// In approximate nanoseconds per query.
  struct Costs {
    double exact_search;
    double streaming_search;
    double code_search;
  };

  void plan_partition(PartitionSearch search, std::span<const SegmentView* const> views,
                      double miss_rate);
  Costs estimate_costs(const PartitionSearch& search) const;
  /// Whether `search_by_streaming` must replace an exact search of `view`.
  bool must_stream(const SegmentView& view) const;
  void search_tile(IndexRange range, size_t thread_count, bool is_calling_thread) const;
  std::vector<std::vector<Hit>> search_exactly(const SegmentViews& views, MatrixView queries,
                                               size_t thread_count) const;

  const SegmentViews& views_;
  MatrixView queries_;
  Metric metric_;
  size_t thread_count_;
  ResultHandler& results_;
  bool avoids_loading_;
  size_t tile_size_;
  SegmentViews exact_views_;
  SegmentViews streamed_views_;
  std::vector<std::vector<SegmentAccess>> segment_tables_;
  std::vector<PartitionSearch> partition_searches_;
};

}  // namespace gnomon::search::ivf
