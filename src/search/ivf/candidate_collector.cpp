#include "search/ivf/candidate_collector.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <cmath>

#include "search/inner_product.h"
#include "search/top_k.h"

namespace gnomon::search::ivf {
namespace {

/// In standard deviations: about the largest of a million errors.
constexpr float kMaxSelectionBias = 4.5F;
/// Matches are buffered so that their refinement codes are prefetched.
constexpr size_t kMatchBatchSize = 6;

}  // namespace

CandidateCollector::CandidateCollector(const PartitionSearch& search, const PartitionQuery& query,
                                       std::span<const Hit> initial_hits, bool is_conservative)
    : search_(search), query_(query), is_conservative_(is_conservative) {
  // Each group's entry has a uniform rounding error, which is multiplied by 2 * scale.
  table_error_variance_ = query.codes.table_step * query.codes.table_step *
                          static_cast<float>(search.partition.layout.group_count) / 3;
  hits.reserve(2 * search.k + 16);
  hits.assign(initial_hits.begin(), initial_hits.end());
  matches_.reserve(128);
  candidates_.reserve(4 * search.k + 64);
  lower_bounds_.reserve(search.k);
  if (search.expansion_count > 0) refined_keys.reserve(8 * search.k + 128);
  update_exact_threshold();
  external_threshold_ = threshold_;
}

ListEstimate CandidateCollector::estimate_list(size_t list, float centroid_score) const {
  const Partition& partition = search_.partition;
  float centroid_error = query_.centroid_error_weight * partition.scorer->get_error_factors()[list];
  float squared_distance = query_.squared_norm - 2 * centroid_score;
  // In a tight cluster, the int8 centroid would be the largest source of error.
  const float scale = partition.list_scales[list];
  if (4 * centroid_error * centroid_error >=
      kRefinedErrorVariance * squared_distance * scale * scale) {
    const double exact_distance = compute_squared_centroid_distance(partition, query_, list);
    squared_distance = static_cast<float>(exact_distance);
    centroid_score = static_cast<float>((query_.squared_norm - exact_distance) / 2);
    centroid_error = 0;
  }
  return {centroid_score, centroid_error, squared_distance,
          search_.error_margin *
              std::sqrt(kCoarseErrorVariance * squared_distance + table_error_variance_)};
}

ListEstimate CandidateCollector::prepare_scan(size_t list, float centroid_score,
                                              BlockScan& scan) const {
  const ListEstimate estimate = estimate_list(list, centroid_score);
  scan.tables = query_.codes.tables;
  scan.table_weight = 2 * query_.codes.table_step;
  scan.table_bias = 2 * query_.codes.table_bias + estimate.coarse_margin;
  scan.cutoff = compute_cutoff(estimate);
  return estimate;
}

void CandidateCollector::add_matches(const ListEstimate& estimate, size_t first_block,
                                     const BlockScan& scan) {
  if (matches_.size() >= kMatchBatchSize) refine_matches();
  const std::span matches(scan.matches, scan.match_count);
  float split_bound = HUGE_VALF;
  if (const size_t count = search_.k + 6; threshold_ == -HUGE_VALF && matches.size() > 2 * count) {
    // The best matches set a threshold that prunes most of the others.
    float bounds[kMaxScanBlockCount * kBlockRowCount];
    std::ranges::transform(matches, bounds, &BlockScan::Match::bound);
    hwy::VQSelect(bounds, matches.size(), count, hwy::SortDescending());
    split_bound = bounds[count];
    buffer_matches(estimate, first_block, matches, split_bound, HUGE_VALF);
    refine_matches();
  }
  buffer_matches(estimate, first_block, matches, compute_cutoff(estimate), split_bound);
  if (threshold_ == -HUGE_VALF) refine_matches();
}

void CandidateCollector::add_node(uint32_t slot, float residual_score) {
  if (!search_.is_eligible(slot)) return;
  const Graph& graph = *search_.partition.graph;
  const size_t list = graph.get_list(slot);
  const ListEstimate estimate = estimate_list(list, query_.centroid_scores[list]);
  const uint32_t factors = graph.get_node(slot).factors;
  buffer_match(estimate, estimate_refinement_error(estimate), slot, factors,
               residual_score + decode_scale(factors) * estimate.coarse_margin);
}

CandidateCollector::RefinementError CandidateCollector::estimate_refinement_error(
    const ListEstimate& estimate) const {
  const float variance = kRefinedErrorVariance * estimate.squared_distance + table_error_variance_;
  // The bias follows the errors' fraction of the variance of the estimates, for isotropic
  // residuals.
  constexpr float kScoreVariance = 2.55F;
  return {std::sqrt(variance),
          is_conservative_ ? kMaxSelectionBias
                           : kMaxSelectionBias * variance /
                                 (variance + kScoreVariance * estimate.squared_distance + FLT_MIN)};
}

inline void CandidateCollector::buffer_match(const ListEstimate& estimate, RefinementError error,
                                             uint32_t slot, uint32_t factors, float bound) {
  const size_t refinement_size = search_.partition.layout.group_count;
  prefetch_bytes(&search_.partition.refinements[slot * refinement_size], refinement_size);
  const float scale = decode_scale(factors);
  const float coarse_bound = estimate.centroid_score + bound;
  matches_.push_back(
      {slot, coarse_bound - scale * estimate.coarse_margin + decode_refinement_offset(factors),
       coarse_bound + estimate.centroid_error, scale,
       scale * error.deviation + estimate.centroid_error, error.selection_bias});
}

void CandidateCollector::buffer_matches(const ListEstimate& estimate, size_t first_block,
                                        std::span<const BlockScan::Match> matches, float min_bound,
                                        float max_bound) {
  const RefinementError error = estimate_refinement_error(estimate);
  for (const auto [index, bound] : matches) {
    const auto slot = static_cast<uint32_t>(first_block * kBlockRowCount + index);
    if (bound <= min_bound || bound > max_bound || !search_.is_eligible(slot)) continue;
    buffer_match(estimate, error, slot,
                 search_.partition.get_block_header(slot).factors[slot % kBlockRowCount], bound);
  }
}

void CandidateCollector::refine_matches() {
  constexpr size_t kBatchSize = 32;
  const Partition& partition = search_.partition;
  for (auto match = matches_.begin(); match != matches_.end();) {
    Candidate* batch[kBatchSize];
    uint32_t slots[kBatchSize];
    size_t count = 0;
    for (; match != matches_.end() && count < kBatchSize; ++match) {
      batch[count] = &*match;
      slots[count] = match->slot;
      count += match->coarse_bound > threshold_ ? 1 : 0;
    }
    counts.refinements += count;
    float dots[kBatchSize];
    multiply_refinements(partition.layout, query_.codes, partition.refinements.data(), slots, count,
                         dots);
    // The threshold can end up below its current value, hence the wider margin.
    const float margin = search_.error_margin + 1;
    size_t kept_count = 0;
    for (size_t i = 0; i < count; ++i) {
      Candidate* candidate = batch[kept_count] = batch[i];
      candidate->estimate += candidate->scale * dots[i];
      if (search_.expansion_count > 0)
        refined_keys.push_back(RefinedKey::encode(candidate->estimate, candidate->slot));
      kept_count += candidate->estimate + margin * candidate->error > threshold_ ? 1 : 0;
    }
    for (const Candidate* candidate : std::span(batch, kept_count)) {
      candidates_.push_back(*candidate);
      __builtin_prefetch(&partition.rows[candidate->slot], 0, 2);
      add_lower_bound(candidate->estimate - candidate->selection_bias * candidate->error -
                      query_.rounding_margin);
    }
  }
  matches_.clear();
  // This bounds memory if the estimates cannot tell the rows apart.
  if (candidates_.size() > 8 * search_.k + 2048) score_candidates();
}

void CandidateCollector::add_lower_bound(float lower_bound) {
  const size_t k = search_.k;
  if (!(lower_bound > threshold_)) return;
  if (lower_bounds_.size() < k) {
    lower_bounds_.push_back(lower_bound);
    if (lower_bounds_.size() < k) return;
    std::ranges::make_heap(lower_bounds_, std::greater());
  } else {
    // One sift-down replaces the minimum, with half the work of pop_heap and push_heap.
    float* heap = lower_bounds_.data();
    size_t parent = 0;
    for (size_t child = 1; child < k; parent = child, child = 2 * child + 1) {
      child += heap[std::min(child + 1, k - 1)] < heap[child] ? 1 : 0;
      if (heap[child] >= lower_bound) break;
      heap[parent] = heap[child];
    }
    heap[parent] = lower_bound;
  }
  threshold_ = std::max(threshold_, lower_bounds_.front());
}

void CandidateCollector::score_range(std::span<const Candidate> candidates) {
  constexpr size_t kPrefetchDistance = 3;
  if (candidates.empty()) return;
  const Partition& partition = search_.partition;
  const size_t dimension = partition.dimension;
  const auto locate_row = [&](size_t i) {
    const RowReference row = partition.rows[candidates[i].slot];
    return std::pair(&search_.segments[get_segment_index(row)], get_segment_row(row));
  };
  for (const Candidate& candidate : candidates) __builtin_prefetch(&partition.rows[candidate.slot]);
  thread_local std::vector<float> row_buffer;
  for (size_t i = 0; i < candidates.size() + kPrefetchDistance; ++i) {
    if (i < candidates.size()) {
      const auto [access, row] = locate_row(i);
      // The hardware prefetcher covers the remainder of a long row.
      access->segment->prefetch_row(row, std::min<size_t>(dimension, 384));
      __builtin_prefetch(access->ids + row);
      min_error_ = std::min(min_error_, candidates[i].error);
    }
    if (i < kPrefetchDistance) continue;
    const auto [access, row] = locate_row(i - kPrefetchDistance);
    const float* values = access->segment->find_row(row);
    if (values == nullptr) {
      // Unlike `get_row`, this does not keep the row resident.
      row_buffer.resize(dimension);
      access->segment->gather_rows({&row, 1}, row_buffer.data());
      values = row_buffer.data();
    }
    const double score = compute_exact_score(partition.metric, values, query_.values, dimension);
    hits.push_back(Hit::encode(round_score(score), access->ids[row]));
  }
  counts.exact_scores += candidates.size();
  update_exact_threshold();
}

void CandidateCollector::update_exact_threshold() {
  float score = search_.min_score;
  if (hits.size() >= search_.k) {
    partition_top_k(hits, search_.k);
    hits.resize(search_.k);
    score = std::max(score, hits.back().score());
  }
  exact_threshold_ = query_.convert_score(compute_tie_threshold(score)) - query_.rounding_margin;
  threshold_ = std::max(threshold_, exact_threshold_);
}

void CandidateCollector::score_candidates() {
  // An exact score costs far more than a refinement, so this stage takes more risk than the scan.
  const float margin = 0.8F * search_.error_margin;
  std::span<Candidate> remaining = candidates_;
  const auto score_above = [&](float threshold) {
    const std::span others = std::ranges::partition(remaining, [&](const Candidate& candidate) {
      return candidate.estimate + margin * candidate.error >= threshold;
    });
    score_range(remaining.first(remaining.size() - others.size()));
    remaining = others;
  };
  score_above(threshold_);
  if (exact_threshold_ < threshold_) score_above(exact_threshold_);
  candidates_.clear();
}

bool CandidateCollector::finish() {
  // In standard deviations of the refined error. The scan's margin absorbs that much.
  constexpr float kTolerance = 1.8F;
  refine_matches();
  score_candidates();
  sort_top_k(hits, search_.k);
  return threshold_ <= exact_threshold_ + kTolerance * min_error_ + query_.rounding_margin;
}

}  // namespace gnomon::search::ivf
