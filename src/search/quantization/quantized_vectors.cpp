#include "search/quantization/quantized_vectors.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/parallel.h"
#include "search/float_mode.h"
#include "search/inner_product.h"
#include "search/quantization/quantize.h"

namespace gnomon::search {
namespace {

/// The error bound holds for any centroid, and a sample mean makes it nearly the tightest. The
/// centroid is saved and is unchanged by `erase_rows`, so it is rounded coarsely: otherwise an
/// erased row could be recovered by subtracting the other sampled rows from it. Small segments use
/// the zero vector.
std::vector<float> estimate_centroid(const float* rows, size_t row_count, size_t dimension) {
  constexpr size_t kMaxSampleCount = 1024;
  // The rounding step of the sum of the sampled rows, in standard deviations of one value.
  constexpr double kRoundingStep = 32;
  std::vector<float> centroid(dimension);
  if (row_count < QuantizedVectors::kPanelRowCount) return centroid;
  const size_t row_stride = ceil_div(row_count, kMaxSampleCount) | 1;
  const auto sample_count = static_cast<double>(ceil_div(row_count, row_stride));
  std::vector<double> sums(dimension);
  std::vector<double> sums_of_squares(dimension);
  for (size_t row = 0; row < row_count; row += row_stride) {
    for (size_t i = 0; i < dimension; ++i) {
      const double value = rows[row * dimension + i];
      sums[i] += value;
      sums_of_squares[i] += value * value;
    }
  }
  for (size_t i = 0; i < dimension; ++i) {
    const double variance = (sums_of_squares[i] - sums[i] * sums[i] / sample_count) / sample_count;
    // A power of two, so that the step does not reveal the variance.
    const double rounding_step =
        variance > 0 ? std::exp2(std::ceil(std::log2(kRoundingStep * std::sqrt(variance)))) : 0;
    const double remainder = rounding_step > 0 ? std::remainder(sums[i], rounding_step) : 0;
    centroid[i] = static_cast<float>(
        std::clamp<double>((sums[i] - remainder) / sample_count, -FLT_MAX, FLT_MAX));
  }
  return centroid;
}

}  // namespace

QuantizedVectors::QuantizedVectors(const float* rows, size_t row_count, size_t dimension,
                                   Metric vector_metric, size_t thread_count)
    : metric(vector_metric),
      codes_(get_code_word_count(row_count, dimension)),
      factors_(get_factor_count(row_count)) {
  const FloatModeGuard float_mode;
  centroid_ = estimate_centroid(rows, row_count, dimension);
  arrays = {{codes_.data(), codes_.size()}, {factors_.data(), factors_.size()}, centroid_};
  const double centroid_score =
      compute_exact_score(metric, centroid_.data(), centroid_.data(), dimension);

  constexpr size_t kRowsPerTask = 4096;
  parallel_for_blocks(row_count, kRowsPerTask, thread_count,
                      [&](IndexRange block, size_t /*worker*/) {
                        const FloatModeGuard worker_float_mode;
                        std::vector<uint32_t> quads(quad_count());
                        for (size_t row = block.begin; row < block.end; ++row)
                          quantize_row(row, rows + row * dimension, centroid_score, quads);
                      });
  compute_norms();
}

QuantizedVectors::QuantizedVectors(AlignedArray<uint32_t> codes, AlignedArray<float> factors,
                                   std::vector<float> centroid, size_t row_count,
                                   Metric vector_metric)
    : metric(vector_metric),
      codes_(std::move(codes)),
      factors_(std::move(factors)),
      centroid_(std::move(centroid)) {
  const FloatModeGuard float_mode;
  arrays = {{codes_.data(), codes_.size()}, {factors_.data(), factors_.size()}, centroid_};
  const double centroid_score =
      compute_exact_score(metric, centroid_.data(), centroid_.data(), centroid_.size());
  const std::vector<float> zeros(centroid_.size());
  std::vector<uint32_t> quads(quad_count());
  for (size_t row = 0; row < row_count; ++row) {
    // A zero byte encodes -128, which quantization never produces.
    if (factors_[get_factor_offset(row, kScale)] == 0 && codes_[get_code_offset(row)] == 0)
      quantize_row(row, zeros.data(), centroid_score, quads);
  }
  compute_norms();
}

void QuantizedVectors::quantize_row(size_t row, const float* values, double centroid_score,
                                    std::span<uint32_t> quads) {
  const size_t dimension = centroid_.size();
  const QuantizationParams params = quantize_residual(values, centroid_.data(), dimension,
                                                      reinterpret_cast<int8_t*>(quads.data()));
  factors_[get_factor_offset(row, kScale)] = params.scale;
  factors_[get_factor_offset(row, kNorm)] = params.norm;
  factors_[get_factor_offset(row, kErrorNorm)] = params.error_norm;
  factors_[get_factor_offset(row, kCentroidDot)] = static_cast<float>(
      compute_exact_score(metric, centroid_.data(), values, dimension) - centroid_score);
  uint32_t* row_codes = &codes_[get_code_offset(row)];
  for (size_t quad = 0; quad < quads.size(); ++quad)
    row_codes[quad * kMicroPanelRowCount] = quads[quad] ^ 0x80808080;
}

void QuantizedVectors::compute_norms() {
  const FloatModeGuard float_mode;
  centroid_norm = std::sqrt(compute_inner_product(arrays.centroid.data(), arrays.centroid.data(),
                                                  arrays.centroid.size()));
  for (size_t row = 0; row < arrays.factors.size() / kFactorCount; ++row) {
    max_residual_norm =
        std::max(max_residual_norm, double{arrays.factors[get_factor_offset(row, kNorm)]} +
                                        arrays.factors[get_factor_offset(row, kErrorNorm)]);
  }
}

}  // namespace gnomon::search
