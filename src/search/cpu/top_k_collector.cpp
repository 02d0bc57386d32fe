#include "search/cpu/top_k_collector.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>

#include "search/top_k.h"

namespace gnomon::search {
namespace {

/// Returns a double below which every value rounds to a float that is less than `score`. It is
/// tighter than compute_tie_threshold, which matters if many scores are within a few ulps.
double compute_rounding_boundary(float score) {
  score = std::min(score, FLT_MAX);
  return (double{score} + std::nextafter(score, -HUGE_VALF)) / 2;
}

}  // namespace

TopKCollector::TopKCollector(const float* query, size_t dimension, size_t k, float min_score)
    : query_(query),
      dimension_(dimension),
      k_(k),
      threshold_(compute_rounding_boundary(min_score)),
      verified_threshold_(threshold_) {}

void TopKCollector::add_lower_bound(double lower_bound) {
  lower_bounds_.push_back(lower_bound);
  if (lower_bounds_.size() > k_ + k_ / 4) shrink_lower_bounds();
}

void TopKCollector::shrink_lower_bounds() {
  if (lower_bounds_.size() < k_) return;
  hwy::VQSelect(lower_bounds_.data(), lower_bounds_.size(), k_ - 1, hwy::SortDescending());
  lower_bounds_.resize(k_);
  kth_lower_bound_ = lower_bounds_.back();
  threshold_ = std::max(threshold_, compute_rounding_boundary(round_score(kth_lower_bound_)));
}

void TopKCollector::shrink_hits() {
  if (hits_.size() < k_) return;
  partition_top_k(hits_, k_);
  hits_.resize(k_);
  kth_hit_ = hits_.back();
  verified_threshold_ = std::max(verified_threshold_, compute_rounding_boundary(kth_hit_.score()));
  tie_break_threshold_ = compute_rounding_boundary(std::nextafter(kth_hit_.score(), HUGE_VALF));
  threshold_ = std::max(threshold_, verified_threshold_);
}

void TopKCollector::shrink_candidates() {
  const size_t old_count = candidates_.size();
  std::erase_if(candidates_,
                [&](const Candidate& candidate) { return candidate.upper_bound < threshold_; });
  if (2 * candidates_.size() > old_count) flush_candidates();
}

void TopKCollector::score_candidates(std::span<const Candidate> candidates) {
  constexpr size_t kPrefetchDistance = 2;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Candidate& next = candidates[std::min(i + kPrefetchDistance, candidates.size() - 1)];
    // The hardware prefetcher covers the remainder of a long row.
    next.segment->prefetch_row(next.row, std::min<size_t>(dimension_, 384));
    const auto& [upper_bound, lower_bound, segment, row] = candidates[i];
    const double sum = segment->score_row(row, query_);
    if (sum >= verified_threshold_) add_hit(Hit::encode(round_score(sum), segment->ids()[row]));
  }
  shrink_hits();
}

void TopKCollector::flush_candidates() {
  // Probable hits are scored first, since their exact scores prune most other candidates.
  const auto probable_end =
      std::partition(candidates_.begin(), candidates_.end(), [&](const Candidate& candidate) {
        return candidate.lower_bound >= kth_lower_bound_ && candidate.upper_bound >= threshold_;
      });
  score_candidates({candidates_.begin(), probable_end});
  score_candidates({probable_end, std::remove_if(probable_end, candidates_.end(),
                                                 [&](const Candidate& candidate) {
                                                   return candidate.upper_bound < threshold_;
                                                 })});
  candidates_.clear();
}

void TopKCollector::merge_from(const TopKCollector& other) {
  threshold_ = std::max(threshold_, other.threshold_);
  lower_bounds_.insert(lower_bounds_.end(), other.lower_bounds_.begin(), other.lower_bounds_.end());
  hits_.insert(hits_.end(), other.hits_.begin(), other.hits_.end());
  candidates_.insert(candidates_.end(), other.candidates_.begin(), other.candidates_.end());
}

bool TopKCollector::finish() {
  shrink_lower_bounds();
  flush_candidates();
  sort_top_k(hits_, k_);
  return threshold_ <= verified_threshold_;
}

}  // namespace gnomon::search
