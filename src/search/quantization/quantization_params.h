#pragma once

#include <cfloat>
#include <cmath>
#include <cstddef>

#include "core/host_device.h"

namespace gnomon::search {

/// Symmetric int8 scalar quantization of one residual as `scale * codes`.
struct QuantizationParams {
  /// For a smaller residual, the scale and the errors would be subnormal.
  static constexpr float kMinMagnitude = 1e-30F;
  static constexpr float kMaxCode = 127;

  float scale;
  /// An upper bound on the L2 norm of `scale * codes`.
  float norm;
  /// An upper bound on the L2 norm of the quantization error, including float rounding. Infinite
  /// if the residual overflows.
  float error_norm;

  GNOMON_HOST_DEVICE static bool is_quantizable(float abs_max) {
    return abs_max >= kMinMagnitude && abs_max <= FLT_MAX;
  }
  /// `abs_max` is the magnitude that maps to kMaxCode. The squared norms are in units of the scale,
  /// so they neither overflow nor underflow. They are ignored unless `is_quantizable(abs_max)`.
  GNOMON_HOST_DEVICE static QuantizationParams compute(float abs_max, float squared_code_norm,
                                                       float squared_error_norm, size_t dimension) {
    // Covers the rounding of those float sums, up to the maximum dimension.
    constexpr float kMargin = 1.002F;
    const float sqrt_dimension = sqrtf(static_cast<float>(dimension));
    if (!is_quantizable(abs_max))
      return {0, 0, fmaxf(abs_max, kMinMagnitude) * sqrt_dimension * kMargin};
    // The subtraction of the centroid, the reciprocal and the multiplication each add a relative
    // error of 2^-24 to a value of at most kMaxCode.
    const float rounding_error = 3e-5F * sqrt_dimension;
    const float scale = abs_max / kMaxCode;
    return {scale, scale * sqrtf(squared_code_norm) * kMargin,
            scale * (sqrtf(squared_error_norm) + rounding_error) * kMargin};
  }
};

}  // namespace gnomon::search
