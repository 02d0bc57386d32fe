#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/parallel.h"
#include "kernels/packed_matrix.h"
#include "search/kmeans/standardization.h"

namespace gnomon::search {

/// Standardized rows in uint8, as the A operand of the int8 GEMM.
class QuantizedRows {
 public:
  QuantizedRows(size_t row_count, size_t dimension);
  /// Quantizes the standardized `vector`. Calls for different rows may run concurrently.
  void set_row(size_t row, const float* vector, const Standardization& standardization);
  /// Times CentroidScorer::get_error_factors, this is the standard deviation of a score's error.
  float get_error_weight(size_t row) const { return error_weights_[row]; }

 private:
  friend class CentroidScorer;

  size_t step_count_;
  AlignedArray<int32_t> codes_;
  std::vector<float> scales_;
  std::vector<float> offsets_;
  std::vector<float> error_weights_;
};

/// Estimates x.c - |c|^2 / 2, which is highest for the nearest centroid, for each standardized row
/// x and standardized centroid c.
class CentroidScorer {
 public:
  /// The row count for one call of `compute_scores`: a multiple of every GEMM kernel's tile height.
  static constexpr size_t kRowsPerGemm = 96;

  /// `centroids` are standardized.
  explicit CentroidScorer(MatrixView centroids);

  /// The centroid count, padded to a multiple of any SIMD width. Padding scores minus infinity.
  size_t get_padded_count() const { return biases_.size(); }
  /// The padding keeps consecutive rows of scores out of the same cache sets.
  size_t get_score_stride() const { return get_padded_count() + PackedMatrix::kMicroPanelWidth; }
  /// The number of floats that `compute_scores` may write for `row_count` rows.
  size_t get_score_buffer_size(size_t row_count) const;
  /// [get_padded_count()]
  const float* get_error_factors() const { return error_factors_.data(); }

  /// `scores` is [range.size(), get_score_stride()], aligned to a cache line.
  void compute_scores(const QuantizedRows& rows, IndexRange range, float* scores) const;

 private:
  PackedMatrix codes_;
  AlignedArray<float> biases_;
  AlignedArray<float> scales_;
  AlignedArray<float> sums_;
  AlignedArray<float> error_factors_;
};

}  // namespace gnomon::search
