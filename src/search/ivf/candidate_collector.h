#pragma once

#include <span>
#include <vector>

#include "search/hit.h"
#include "search/ivf/fast_scan.h"
#include "search/ivf/query_tile.h"

namespace gnomon::search::ivf {

/// What all queries of one search of a partition share.
struct PartitionSearch {
  const Partition& partition;
  /// Indexed as in RowReference.
  std::span<const SegmentAccess> segments;
  /// The number of rows that `segments` allow; at least 1.
  size_t eligible_count;
  size_t k;
  /// An internal score, or minus infinity.
  float min_score;
  /// The fraction of the true hits that the lists which are not probed may hold.
  double list_miss_rate;
  /// How many standard deviations of its error are added to an estimate before a row is pruned.
  float error_margin;
  /// See `expand_best_rows`. Zero if the graph is not used.
  size_t expansion_count = 0;
  /// Below 1, this narrows the first round of probes.
  float first_limit_factor = 1;
  /// Replaces `list_miss_rate` for a query that the graph's calibration does not cover.
  double fallback_miss_rate = 0;

  bool is_eligible(uint32_t slot) const {
    if (eligible_count == partition.parameters.row_count) return true;
    const RowReference row = partition.rows[slot];
    const SegmentAccess& access = segments[get_segment_index(row)];
    return access.segment != nullptr &&
           (access.row_mask == nullptr || access.row_mask->test(get_segment_row(row)));
  }
};

/// A sort key with a row's refined estimate in its high half, and its slot in its low half.
struct RefinedKey {
  static constexpr uint64_t kExpandedFlag = uint64_t{1} << 31;
  static uint64_t encode(float estimate, uint32_t slot) {
    return uint64_t{to_ordered_bits(estimate)} << 32 | slot;
  }
};

struct WorkCounts {
  size_t refinements = 0;
  size_t exact_scores = 0;
  size_t graph_nodes = 0;

  void operator+=(const WorkCounts& other) {
    refinements += other.refinements;
    exact_scores += other.exact_scores;
    graph_nodes += other.graph_nodes;
  }
};

/// The terms of one query's estimates for the rows of one list.
struct ListEstimate {
  float centroid_score;
  float centroid_error;
  /// From the query to the centroid.
  float squared_distance;
  /// Times a row's scale, this is the margin that its coarse bound includes.
  float coarse_margin;
};

/// Finds one query's top k in three stages: coarse estimates from the scan, refined estimates for
/// the rows that pass it, and exact scores for the rows that pass those.
class CandidateCollector {
 public:
  /// `hits` are the best so far from other rows. `is_conservative` lowers the threshold enough that
  /// `finish` need not be checked.
  CandidateCollector(const PartitionSearch& search, const PartitionQuery& query,
                     std::span<const Hit> hits, bool is_conservative);

  /// An estimate of the k-th score, in the partition's units.
  float get_threshold() const { return threshold_; }
  /// Whether that comes from `min_score` or other rows, so that this partition has fewer hits.
  bool has_external_threshold() const { return threshold_ == external_threshold_; }

  /// Sets the operands of `scan`.
  ListEstimate prepare_scan(size_t list, float centroid_score, BlockScan& scan) const;
  void add_matches(const ListEstimate& estimate, size_t first_block, const BlockScan& scan);
  /// Adds a row of a list that has not been probed. See NodeEstimate.
  void add_node(uint32_t slot, float residual_score);
  /// Processes the buffered matches, which raises the threshold.
  void refine_matches();
  /// Returns false if the threshold was too high, in which case hits may have been pruned.
  bool finish();

  /// Valid after `finish`. Best first.
  std::vector<Hit> hits;
  WorkCounts counts;
  /// A RefinedKey for each refined row, if the graph is used.
  std::vector<uint64_t> refined_keys;

 private:
  struct Candidate {
    uint32_t slot;
    /// The coarse estimate plus the refinement offset, until the candidate is refined.
    float estimate;
    float coarse_bound;
    float scale;
    /// The standard deviation of the refined estimate's error.
    float error;
    /// In units of `error`: how much the highest estimates tend to exceed their rows' scores.
    float selection_bias;
  };

  struct RefinementError {
    /// Times a row's scale, this is the standard deviation without the centroid's error.
    float deviation;
    float selection_bias;
  };

  float compute_cutoff(const ListEstimate& estimate) const {
    return threshold_ - estimate.centroid_score - estimate.centroid_error;
  }
  ListEstimate estimate_list(size_t list, float centroid_score) const;
  RefinementError estimate_refinement_error(const ListEstimate& estimate) const;
  void buffer_match(const ListEstimate& estimate, RefinementError error, uint32_t slot,
                    uint32_t factors, float bound);
  /// Buffers the eligible matches whose bound is in (min_bound, max_bound].
  void buffer_matches(const ListEstimate& estimate, size_t first_block,
                      std::span<const BlockScan::Match> matches, float min_bound, float max_bound);
  void add_lower_bound(float lower_bound);
  void score_candidates();
  void score_range(std::span<const Candidate> candidates);
  void update_exact_threshold();

  const PartitionSearch& search_;
  const PartitionQuery& query_;
  bool is_conservative_;
  float table_error_variance_;
  float threshold_ = -HUGE_VALF;
  float exact_threshold_ = -HUGE_VALF;
  float external_threshold_;
  std::vector<Candidate> matches_;
  std::vector<Candidate> candidates_;
  /// A min-heap of the k highest lower bounds.
  std::vector<float> lower_bounds_;
  /// Of the refined estimates of the rows that were scored exactly.
  float min_error_ = HUGE_VALF;
};

}  // namespace gnomon::search::ivf
