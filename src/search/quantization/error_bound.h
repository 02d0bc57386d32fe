#pragma once

#include <cfloat>
#include <cmath>
#include <cstddef>

#include "core/host_device.h"
#include "gnomon/index.h"

namespace gnomon::search {

/// Bounds the error of a score that is estimated from int8 codes.
///
/// The query q and the row x are quantized as residuals from the segment's centroid m. With
/// p = q - m, c = x - m, and primes for dequantized values,
///   q.x = q.m + m.c + p.c    and    |p.c - p'.c'| <= |p| |c - c'| + |p - p'| |c'|.
/// So a row's score lies within
///   q.m + m.c + p'.c'  +-  (error_weight * |c - c'| + norm_weight * |c'| + absolute_error).
/// The code calls q.m the query's `centroid_dot`, and m.c the row's.
///
/// Under Metric::kL2, the score is -|q - x|^2 = -|p|^2 - |c|^2 + 2 p.c, so the two `centroid_dot`
/// terms are -|p|^2 and -|c|^2, and the query's scale and weights are doubled. No term depends on
/// |m|, so the bound is equally tight far from the origin. For any metric with score s, the query's
/// term is s(q, m), and the row's is s(x, m) - s(m, m).
struct ErrorBound {
  ErrorBound() = default;
  /// `residual_norm` is |p|, `error_norm` is |p - p'|, and `max_row_residual_norm` bounds every
  /// |c|.
  GNOMON_HOST_DEVICE ErrorBound(Metric metric, double residual_norm, double error_norm,
                                double centroid_norm, double max_row_residual_norm) {
    // Keeps the weights out of the subnormal range, which has no relative error bound.
    constexpr double kMinWeight = 1e-30;
    const bool is_l2 = metric == Metric::kL2;
    residual_norm *= get_product_weight(metric);
    error_norm *= get_product_weight(metric);
    // No term exceeds `max_magnitude` times the row's norm, so this covers float rounding.
    const double max_magnitude = residual_norm + 2 * error_norm +
                                 (is_l2 ? max_row_residual_norm : centroid_norm) + kMinWeight;
    const double rounding_error = 12 * FLT_EPSILON * max_magnitude + kMinWeight;
    error_weight = static_cast<float>(residual_norm + rounding_error);
    norm_weight = static_cast<float>(error_norm + rounding_error);
    const double max_sum =
        is_l2 ? max_magnitude * max_magnitude
              : (max_magnitude + centroid_norm) * (centroid_norm + max_row_residual_norm);
    absolute_error = 1e-11 * max_sum + FLT_MIN;
    // The integer dot product is multiplied by the query's scale before the row's, hence the 1e5.
    is_finite = max_magnitude * fmax(is_l2 ? max_magnitude : max_row_residual_norm, 1e5) < 1e37;
  }

  /// Returns the coefficient of p.c in a score.
  GNOMON_HOST_DEVICE static float get_product_weight(Metric metric) {
    return metric == Metric::kL2 ? 2 : 1;
  }

  float error_weight;
  float norm_weight;
  /// Covers rounding in double and underflow in float.
  double absolute_error;
  /// False if a term could overflow, in which case every row must be scored exactly.
  bool is_finite;

  /// Converts a score threshold to a float cutoff, rounded down, for upper bounds that omit
  /// `query_centroid_dot` and `absolute_error`.
  GNOMON_HOST_DEVICE float compute_cutoff(double threshold, double query_centroid_dot) const {
    const double cutoff = threshold - query_centroid_dot - absolute_error;
    return static_cast<float>(cutoff - FLT_EPSILON * fabs(cutoff) - FLT_MIN);
  }
};

/// The fraction of the error bound that is subtracted from an estimate to give a probable lower
/// bound. Independent quantization errors typically sum to less than 1 / sqrt(dimension) of their
/// bound.
GNOMON_HOST_DEVICE inline float compute_error_bound_scale(size_t dimension) {
  return fminf(1, 3.5F / sqrtf(static_cast<float>(dimension)));
}

}  // namespace gnomon::search
