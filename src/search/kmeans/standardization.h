#pragma once

#include <vector>

#include "gnomon/matrix.h"

namespace gnomon::search {

/// The map from x to (x - mean) * scale. Standardized rows have a mean squared norm near 1, so
/// float arithmetic on them is accurate for data of any offset and magnitude.
struct Standardization {
  /// [dimension]
  std::vector<float> mean;
  /// A power of two.
  float scale = 1;

  static Standardization estimate(MatrixView rows);
  /// Both arrays are [dimension], and may be the same.
  void apply(const float* vector, float* output) const {
    for (size_t i = 0; i < mean.size(); ++i) output[i] = vector[i] * scale - mean[i] * scale;
  }
};

}  // namespace gnomon::search
