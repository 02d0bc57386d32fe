#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "search/hit.h"
#include "search/host_segment.h"
#include "search/score.h"

namespace gnomon::search {

/// Finds one query's top k among candidates with score bounds, in O(k) memory. Exact scoring is
/// deferred, so that the rising threshold prunes most candidates first.
///
/// Scores are internal (see convert_score), and exact ones come from HostSegment::score_row.
///
/// Lower bounds may be speculative: actual errors are a small fraction of the worst case, so a
/// probable bound prunes far more rows. Upper bounds must be strict. `finish` verifies the result.
class TopKCollector {
 public:
  TopKCollector(const float* query, size_t dimension, size_t k, float min_score);

  const float* query() const { return query_; }
  /// A row whose unrounded score is below this is pruned.
  double threshold() const { return threshold_; }
  /// The threshold for rows whose ids are at least `min_id`, which may lose a tie with the k-th
  /// hit.
  double get_threshold(RowId min_id) const {
    return min_id > kth_hit_.id() ? std::max(threshold_, tie_break_threshold_) : threshold_;
  }
  /// A candidate whose lower bound is at most this does not raise the threshold.
  double kth_lower_bound() const { return kth_lower_bound_; }

  void add_candidate(const HostSegment& segment, uint32_t row, double lower_bound,
                     double upper_bound) {
    if (upper_bound < threshold_) return;
    candidates_.push_back({upper_bound, lower_bound, &segment, row});
    if (lower_bound > kth_lower_bound_) add_lower_bound(lower_bound);
    if (candidates_.size() >= 4 * std::min(k_, kMaxDeferredK) + 1024) shrink_candidates();
  }
  /// `hit` must have an exact score.
  void add_hit(Hit hit) {
    if (!hit.is_better_than(kth_hit_)) return;
    hits_.push_back(hit);
    if (hits_.size() > k_ + k_ / 2) shrink_hits();
  }
  /// Scores or prunes all candidates.
  void flush_candidates();
  /// `other` must have the same query and disjoint rows.
  void merge_from(const TopKCollector& other);

  /// Scores the remaining candidates. Returns false if a speculative lower bound was too high, in
  /// which case a hit may be missing.
  bool finish();
  /// Valid after `finish`. Best first.
  std::span<const Hit> hits() const { return hits_; }

 private:
  /// Bounds the candidate buffer of a range search, whose k is the row count.
  static constexpr size_t kMaxDeferredK = 4096;

  struct Candidate {
    double upper_bound;
    double lower_bound;
    const HostSegment* segment;
    uint32_t row;
  };

  void add_lower_bound(double lower_bound);
  void shrink_lower_bounds();
  void shrink_hits();
  void shrink_candidates();
  void score_candidates(std::span<const Candidate> candidates);

  const float* query_;
  size_t dimension_;
  size_t k_;
  double threshold_;
  double verified_threshold_;               // Derived from min_score and exact scores only.
  double tie_break_threshold_ = -HUGE_VAL;  // A lower score does not round above `kth_hit_`.
  double kth_lower_bound_ = -HUGE_VAL;
  Hit kth_hit_{};
  // Two reservoirs: each is shrunk to its top k whenever it exceeds k by a fixed fraction.
  std::vector<double> lower_bounds_;
  std::vector<Hit> hits_;
  std::vector<Candidate> candidates_;
};

}  // namespace gnomon::search
