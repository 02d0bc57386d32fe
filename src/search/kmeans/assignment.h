#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

#include "search/kmeans/centroid_scorer.h"

namespace gnomon::search {

/// Finds each row's nearest centroid: with the int8 GEMM, and then with exact distances among the
/// centroids whose scores are within the quantization error of the best.
class CentroidAssigner {
 public:
  /// `centroids` are not standardized. Both arguments must outlive the assigner.
  CentroidAssigner(MatrixView centroids, const Standardization& standardization);

  /// `quantized` holds the same rows as `rows`, and `labels` is [rows.rows()].
  void assign_rows(MatrixView rows, const QuantizedRows& quantized, size_t thread_count,
                   std::span<uint32_t> labels) const;
  /// Quantizes a bounded number of rows at a time.
  void assign_rows(MatrixView rows, size_t thread_count, std::span<uint32_t> labels,
                   const std::stop_token& stop = {}) const;

 private:
  MatrixView centroids_;
  const Standardization& standardization_;
  CentroidScorer scorer_;
};

Matrix standardize_rows(MatrixView rows, const Standardization& standardization);
QuantizedRows quantize_rows(MatrixView rows, const Standardization& standardization,
                            size_t thread_count);

}  // namespace gnomon::search
