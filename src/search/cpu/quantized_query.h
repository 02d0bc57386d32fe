#pragma once

#include <cstdint>

#include "search/quantization/error_bound.h"
#include "search/quantization/quantized_vectors.h"

namespace gnomon::search {

/// A two-level residual quantization of one query, for one segment. The scan uses the coarse codes.
/// The fine codes quantize the coarse level's error, and refine the rows that pass the scan.
struct QuantizedQuery {
  struct Level {
    /// The dequantization scale, times ErrorBound::get_product_weight.
    float scale;
    /// The contribution of the rows' zero point to the integer dot product: 128 * sum(codes).
    int32_t zero_point_correction;
    /// For an estimate from all levels up to and including this one.
    ErrorBound bound;
  };

  QuantizedQuery() = default;
  /// Writes `coarse_codes` and `fine_codes`, each [4 * vectors.quad_count()] and padded with zeros.
  /// It writes no codes if the error bound is not finite.
  QuantizedQuery(const float* query, const QuantizedVectors& vectors, bool is_int16_accumulation,
                 int8_t* coarse_codes, int8_t* fine_codes);

  bool has_finite_bound() const { return coarse.bound.is_finite; }

  Level coarse{};
  Level fine{};
  /// s(q, m) in the derivation of ErrorBound.
  double centroid_dot = 0;
};

}  // namespace gnomon::search
