#pragma once

#include <cfloat>
#include <cmath>

#include "core/host_device.h"
#include "gnomon/index.h"

namespace gnomon::search {

/// Fixes the summation order of a score on every device: element i is added to double accumulator
/// i % kAccumulatorCount, and then the upper half of the accumulators is added to the lower half
/// until one remains. Products of floats are exact in double, so FMA does not change the result.
/// Under Metric::kL2, an element is the squared difference in double. That product is inexact, so
/// it must be rounded before it is added, without FMA.
inline constexpr int kAccumulatorCount = 32;

/// Converts between an internal score, for which higher is always better, and the score in Hits.
/// Under Metric::kL2, the former is the negated squared distance. It is its own inverse.
inline float convert_score(Metric metric, float score) {
  return metric == Metric::kL2 ? 0.0F - score : score;
}

/// Adding zero maps -0 to +0, so that equal scores have equal bits.
GNOMON_HOST_DEVICE inline float round_score(double sum) { return static_cast<float>(sum) + 0.0F; }

/// A row whose unrounded score is below the returned threshold can neither exceed nor tie `score`.
GNOMON_HOST_DEVICE inline double compute_tie_threshold(double score) {
  // Scores are compared as floats, hence a margin of two ulps. All overflowed scores tie too.
  if (score < -FLT_MAX) return -HUGE_VAL;
  score = fmin(score, double{FLT_MAX});
  return score - 2 * FLT_EPSILON * fabs(score) - FLT_MIN;
}

}  // namespace gnomon::search
