#include "keywords/candidate_scanner.h"

#include <algorithm>
#include <cfloat>
#include <ranges>

#include "core/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "keywords/candidate_scanner.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gnomon::keywords::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloatTag;
constexpr size_t kLaneCount = hn::MaxLanes(kFloatTag);
constexpr size_t kVectorsPerBlock = kRowsPerBlock / kLaneCount;
using FloatVector = hn::Vec<decltype(kFloatTag)>;

HWY_INLINE FloatVector load_impacts(const uint8_t* impacts) {
  constexpr hn::RebindToSigned<decltype(kFloatTag)> kIntegerTag;
  return hn::ConvertTo(
      kFloatTag,
      hn::PromoteTo(kIntegerTag, hn::LoadU(hn::Rebind<uint8_t, decltype(kFloatTag)>(), impacts)));
}

HWY_INLINE bool reaches_threshold(const FloatVector (&sums)[kVectorsPerBlock], float threshold) {
  FloatVector maxima = sums[0];
  for (size_t v = 1; v < kVectorsPerBlock; ++v) maxima = hn::Max(maxima, sums[v]);
  return !hn::AllFalse(kFloatTag, hn::Ge(maxima, hn::Set(kFloatTag, threshold)));
}

/// Returns the mask of the rows in `block` whose sums reach `threshold`, and zeroes the block's
/// `accumulators`, [kRowsPerBlock].
HWY_INLINE uint64_t scan_block(std::span<const DenseTerm> terms, size_t block, float* accumulators,
                               float threshold) {
  FloatVector sums[kVectorsPerBlock];
  for (size_t v = 0; v < kVectorsPerBlock; ++v) {
    sums[v] = hn::LoadU(kFloatTag, accumulators + v * kLaneCount);
    hn::StoreU(hn::Zero(kFloatTag), kFloatTag, accumulators + v * kLaneCount);
  }
  for (const auto& [dense, impact_weight, remaining_bound] : terms) {
    if (threshold > remaining_bound && !reaches_threshold(sums, threshold - remaining_bound))
      return 0;
    for (size_t v = 0; v < kVectorsPerBlock; ++v) {
      sums[v] = hn::MulAdd(load_impacts(dense->blocks[block].impacts + v * kLaneCount),
                           hn::Set(kFloatTag, impact_weight), sums[v]);
    }
  }
  if (!reaches_threshold(sums, threshold)) return 0;
  uint64_t row_mask = 0;
  for (size_t v = 0; v < kVectorsPerBlock; ++v) {
    row_mask |= hn::BitsFromMask(kFloatTag, hn::Ge(sums[v], hn::Set(kFloatTag, threshold)))
                << v * kLaneCount;
  }
  return row_mask;
}

void scan_blocks(std::span<const DenseTerm> terms, std::span<float> accumulators, float threshold,
                 CandidateVisitor visit) {
  for (size_t block = 0; block < accumulators.size() / kRowsPerBlock; ++block) {
    const uint64_t mask = scan_block(terms, block, &accumulators[block * kRowsPerBlock], threshold);
    if (mask != 0) threshold = visit(block, mask);
  }
}

}  // namespace
}  // namespace gnomon::keywords::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon::keywords {
namespace {

HWY_EXPORT(scan_blocks);

float visit_row(CandidateVisitor visit, size_t row) {
  return visit(row / kRowsPerBlock, uint64_t{1} << row % kRowsPerBlock);
}

/// A single term needs no accumulators.
void scan_list(const PostingList& list, float impact_weight, float threshold,
               CandidateVisitor visit) {
  const uint8_t* end = list.impacts + list.postings.size();
  for (const uint8_t* impact = list.impacts; impact != end; ++impact) {
    const auto min_impact = static_cast<int>(std::min(threshold / impact_weight, kMaxImpact + 1));
    impact = std::find_if(impact, end, [&](uint8_t value) { return value >= min_impact; });
    if (impact == end) break;
    threshold = visit_row(visit, list.postings[impact - list.impacts].row);
  }
}

void accumulate_impacts(const PostingList& list, float impact_weight,
                        float* __restrict accumulators) {
  for (const uint8_t* impact = list.impacts; const Posting posting : list.postings)
    accumulators[posting.row] += impact_weight * static_cast<float>(*impact++);
}

/// Visits the rows of `list` that reach `threshold` with its impacts, and zeroes only their
/// accumulators. This saves two stores per posting. Returns the new threshold.
float scan_last_list(const PostingList& list, float impact_weight, float* accumulators,
                     float threshold, CandidateVisitor visit) {
  for (const uint8_t* impact = list.impacts; const Posting posting : list.postings) {
    if (accumulators[posting.row] + impact_weight * static_cast<float>(*impact++) >= threshold)
        [[unlikely]] {
      accumulators[posting.row] = 0;
      threshold = visit_row(visit, posting.row);
    }
  }
  return threshold;
}

/// Visits and zeroes the accumulators of the rows that have any of `terms`.
void scan_accumulators(std::span<const TermPostings> terms, float* accumulators, float threshold,
                       CandidateVisitor visit) {
  for (const TermPostings& term : terms) {
    for (const Posting posting : term.list.postings) {
      if (std::exchange(accumulators[posting.row], 0.0F) >= threshold) [[unlikely]]
        threshold = visit_row(visit, posting.row);
    }
  }
}

}  // namespace

void CandidateScanner::scan_segment(const SegmentPostings& segment, float threshold,
                                    CandidateVisitor visit) {
  const float rounding_margin = 1 + 4 * FLT_EPSILON * static_cast<float>(segment.terms.size() + 8);
  const auto get_impact_weight = [&](const TermPostings& term) {
    // No score has grown by a larger factor than the length scale has shrunk by.
    return term.weight / kMaxImpact * rounding_margin *
           std::max(1.0F, term.list.length_scale / segment.length_scale);
  };
  if (const TermPostings& term = segment.terms[0]; segment.terms.size() == 1)
    return scan_list(term.list, get_impact_weight(term), threshold, visit);

  const size_t padded_row_count = round_up(segment.rows->keys.size(), kRowsPerBlock);
  accumulators_.resize(std::max(accumulators_.size(), padded_row_count));
  dense_terms_.clear();
  for (const TermPostings& term : segment.terms) {
    if (term.list.dense != nullptr) {
      dense_terms_.push_back({term.list.dense, get_impact_weight(term), 0});
    } else if (&term != &segment.terms.back() || !dense_terms_.empty()) {
      accumulate_impacts(term.list, get_impact_weight(term), accumulators_.data());
    }
  }
  if (dense_terms_.empty()) {
    const TermPostings& last_term = segment.terms.back();
    threshold = scan_last_list(last_term.list, get_impact_weight(last_term), accumulators_.data(),
                               threshold, visit);
    return scan_accumulators({segment.terms.data(), &last_term}, accumulators_.data(), threshold,
                             visit);
  }
  for (float bound = 0; DenseTerm& term : dense_terms_ | std::views::reverse)
    term.remaining_bound = bound += term.impact_weight * static_cast<float>(term.dense->max_impact);
  HWY_DYNAMIC_DISPATCH(scan_blocks)(dense_terms_, std::span(accumulators_).first(padded_row_count),
                                    threshold, visit);
}

}  // namespace gnomon::keywords
#endif
