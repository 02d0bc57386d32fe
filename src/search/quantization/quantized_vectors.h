#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/arithmetic.h"
#include "core/memory.h"
#include "gnomon/index.h"
#include "kernels/int8_quantization.h"

namespace gnomon::search {

/// The int8 scalar quantization of a segment's rows, as residuals from their centroid, with the
/// per-row correction factors that ErrorBound needs. Index files store `arrays` as "screen.*".
///
/// A quad is a 32-bit word with the codes of four consecutive columns of one row.
class QuantizedVectors {
 public:
  static constexpr size_t kMicroPanelRowCount = 16;
  /// The arrays are padded to a multiple of this many rows, the largest tile of any scan kernel.
  static constexpr size_t kPanelRowCount = 64;
  /// The fields of QuantizationParams, and the row's `centroid_dot` in the derivation of
  /// ErrorBound.
  enum Factor { kScale, kNorm, kErrorNorm, kCentroidDot, kFactorCount };

  struct Arrays {
    /// [micro-panel, quad, row in micro-panel]. Each code is a uint8 with zero point 128.
    std::span<const uint32_t> codes;
    /// [micro-panel, Factor, row in micro-panel]
    std::span<const float> factors;
    /// [dimension]
    std::span<const float> centroid;
  };
  static size_t get_quad_count(size_t dimension) {
    return round_up(dimension, kAcc16GroupSize) / 4;
  }
  static size_t get_code_word_count(size_t row_count, size_t dimension) {
    return round_up(row_count, kPanelRowCount) * get_quad_count(dimension);
  }
  static size_t get_factor_count(size_t row_count) {
    return round_up(row_count, kPanelRowCount) * kFactorCount;
  }
  static size_t get_factor_offset(size_t row, Factor factor) {
    return (row / kMicroPanelRowCount * kFactorCount + factor) * kMicroPanelRowCount +
           row % kMicroPanelRowCount;
  }

  /// Quantizes `rows`, which is [row_count, dimension], row-major.
  QuantizedVectors(const float* rows, size_t row_count, size_t dimension, Metric vector_metric,
                   size_t thread_count);
  /// Takes ownership of saved arrays. A row zeroed by `erase_rows` becomes a zero vector.
  QuantizedVectors(AlignedArray<uint32_t> codes, AlignedArray<float> factors,
                   std::vector<float> centroid, size_t row_count, Metric vector_metric);

  /// Per row.
  size_t quad_count() const { return get_quad_count(arrays.centroid.size()); }
  /// Returns the offset of the row's first quad. Its quads have a stride of kMicroPanelRowCount.
  size_t get_code_offset(size_t row) const {
    return row / kMicroPanelRowCount * quad_count() * kMicroPanelRowCount +
           row % kMicroPanelRowCount;
  }

  Arrays arrays;
  Metric metric;
  double centroid_norm = 0;
  /// An upper bound on the L2 norm of every row's residual.
  double max_residual_norm = 0;

 private:
  /// `centroid_score` is s(m, m) in the derivation of ErrorBound.
  /// `quads` is scratch space of `quad_count()` elements.
  void quantize_row(size_t row, const float* values, double centroid_score,
                    std::span<uint32_t> quads);
  void compute_norms();

  AlignedArray<uint32_t> codes_;
  AlignedArray<float> factors_;
  std::vector<float> centroid_;
};

}  // namespace gnomon::search
