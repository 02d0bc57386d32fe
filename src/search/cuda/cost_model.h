#pragma once

#include <cstddef>

#include "core/cuda/runtime.h"
#include "search/segment.h"

namespace gnomon::search::gpu {

/// Chooses among the ways to run a search. Its estimates affect speed, and never the results.
class CostModel {
 public:
  /// `views` must not be empty.
  CostModel(const SegmentViews& views, const cuda::DeviceProperties& properties);

  /// Returns the number of eligible rows whose int8 upper bound reaches the `rank`-th best score,
  /// for isotropic Gaussian data.
  size_t estimate_candidate_count(size_t rank) const;
  /// Whether scoring every eligible row is faster than scanning all rows.
  bool is_brute_force_faster(size_t query_count) const;
  /// Whether f16 codes repay their slower scan, if they avoid scoring `excess_candidate_count` rows
  /// per query.
  bool is_float16_faster(size_t query_count, size_t excess_candidate_count) const;

 private:
  /// Costs are in units of reading one row's int8 codes from DRAM.
  double estimate_scan_cost(size_t query_count) const;

  size_t dimension_;
  size_t eligible_row_count_;
  /// Includes the rows that the views exclude, since a scan reads them too.
  size_t total_row_count_ = 0;
  /// With more queries, a scan is bound by arithmetic instead of DRAM bandwidth.
  double balanced_query_count_;
};

}  // namespace gnomon::search::gpu
