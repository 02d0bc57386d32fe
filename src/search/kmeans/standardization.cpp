#include "search/kmeans/standardization.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "search/inner_product.h"

namespace gnomon::search {

Standardization Standardization::estimate(MatrixView rows) {
  constexpr size_t kMaxSampleCount = 4096;
  constexpr double kMaxExponent = 120;
  const size_t stride = ceil_div(rows.rows(), kMaxSampleCount);
  const auto sample_count = static_cast<double>(ceil_div(rows.rows(), stride));
  std::vector<double> sums(rows.columns());
  for (size_t row = 0; row < rows.rows(); row += stride) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += rows.row(row)[i];
  }
  Standardization result;
  for (const double sum : sums) result.mean.push_back(static_cast<float>(sum / sample_count));
  double variance = 0;
  for (size_t row = 0; row < rows.rows(); row += stride) {
    variance -=
        compute_exact_score(Metric::kL2, rows.row(row).data(), result.mean.data(), sums.size()) /
        sample_count;
  }
  const double exponent = variance > 0 ? std::round(-std::log2(variance) / 2) : 0;
  result.scale = static_cast<float>(std::exp2(std::clamp(exponent, -kMaxExponent, kMaxExponent)));
  return result;
}

}  // namespace gnomon::search
