#include "search/cpu/quantized_query.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <vector>

#include "search/inner_product.h"

namespace gnomon::search {

QuantizedQuery::QuantizedQuery(const float* query, const QuantizedVectors& vectors,
                               bool is_int16_accumulation, int8_t* coarse_codes,
                               int8_t* fine_codes) {
  const std::span<const float> centroid = vectors.arrays.centroid;
  const size_t padded_dimension = 4 * vectors.quad_count();
  thread_local std::vector<float> scratch;
  scratch.assign(2 * padded_dimension, 0);
  const std::span residual(scratch.data(), padded_dimension);
  const std::span rounded(scratch.data() + padded_dimension, padded_dimension);
  const auto compute_residual_norm = [&] {
    return std::sqrt(compute_inner_product(residual.data(), residual.data(), padded_dimension));
  };
  for (size_t i = 0; i < centroid.size(); ++i) residual[i] = query[i] - centroid[i];
  centroid_dot = compute_exact_score(vectors.metric, query, centroid.data(), centroid.size());
  const double initial_norm = compute_residual_norm();
  // Subtracting the centroid, and then each level, rounds every value of `residual`.
  const double rounding_error = 4 * FLT_EPSILON * initial_norm;
  if (!ErrorBound(vectors.metric, initial_norm, 4 * initial_norm, vectors.centroid_norm,
                  vectors.max_residual_norm)
           .is_finite)
    return;

  const auto quantize_level = [&](int8_t* codes) {
    std::ranges::copy(residual, rounded.begin());
    const float scale =
        is_int16_accumulation ? quantize_for_acc16(rounded) : quantize_for_acc32(rounded);
    int32_t code_sum = 0;
    for (size_t i = 0; i < padded_dimension; ++i) {
      const auto code = static_cast<int32_t>(rounded[i]);
      codes[i] = static_cast<int8_t>(code);
      code_sum += code;
      residual[i] -= scale * rounded[i];
    }
    return Level{scale * ErrorBound::get_product_weight(vectors.metric), 128 * code_sum,
                 ErrorBound(vectors.metric, initial_norm + rounding_error,
                            compute_residual_norm() + rounding_error, vectors.centroid_norm,
                            vectors.max_residual_norm)};
  };
  coarse = quantize_level(coarse_codes);
  fine = quantize_level(fine_codes);
}

}  // namespace gnomon::search
