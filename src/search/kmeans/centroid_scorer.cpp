#include "search/kmeans/centroid_scorer.h"

#include <algorithm>
#include <cmath>

#include "kernels/amx.h"
#include "kernels/int8_quantization.h"
#include "kernels/panel_gemm.h"
#include "search/inner_product.h"
#include "search/quantization/quantize.h"

namespace gnomon::search {
namespace {

/// A centroid's relative quantization error is taken to be at least this. That lets one product of
/// a row's weight and a centroid's factor cover the errors of both operands.
constexpr float kMinRelativeError = 0.02F;
/// Fewer rows are faster without AMX.
constexpr size_t kMinAmxRowCount = 8;

size_t count_gemm_steps(size_t dimension) {
  return round_up(ceil_div(dimension, sizeof(int32_t)), amx::kTileSize);
}

}  // namespace

QuantizedRows::QuantizedRows(size_t row_count, size_t dimension)
    : step_count_(count_gemm_steps(dimension)),
      codes_((row_count < kMinAmxRowCount ? row_count : row_count + amx::kBlockSize) * step_count_),
      scales_(row_count),
      offsets_(row_count),
      error_weights_(row_count) {}

void QuantizedRows::set_row(size_t row, const float* vector,
                            const Standardization& standardization) {
  int32_t* codes = &codes_[row * step_count_];
  const auto [scale, norm, error_norm] =
      quantize_residual(vector, standardization.mean.data(), standardization.mean.size(),
                        reinterpret_cast<int8_t*>(codes));
  // The padding is multiplied by zeros, so its value does not matter.
  for (size_t step = 0; step < step_count_; ++step) codes[step] ^= static_cast<int32_t>(0x80808080);
  scales_[row] = scale * standardization.scale;
  offsets_[row] = -128 * scales_[row];
  error_weights_[row] = std::hypot(norm, error_norm / kMinRelativeError) * standardization.scale;
}

CentroidScorer::CentroidScorer(MatrixView centroids)
    : codes_(centroids.rows(), count_gemm_steps(centroids.columns())),
      biases_(round_up(centroids.rows(), amx::kBlockSize)),
      scales_(biases_.size()),
      sums_(biases_.size()),
      error_factors_(biases_.size()) {
  const size_t dimension = centroids.columns();
  std::fill_n(biases_.data(), biases_.size(), -HUGE_VALF);
  std::vector<float> values(sizeof(int32_t) * codes_.get_step_count());
  std::vector<int32_t> steps(codes_.get_step_count());
  for (size_t column = 0; column < centroids.rows(); ++column) {
    const float* centroid = centroids.row(column).data();
    std::copy_n(centroid, dimension, values.begin());
    // This range is valid for every int8 kernel, so all of them give the same scores.
    const float scale = quantize_for_acc16(values);
    int32_t code_sum = 0;
    for (size_t i = 0; i < dimension; ++i) {
      const auto code = static_cast<int32_t>(std::clamp(values[i], -127.0F, 127.0F));
      reinterpret_cast<int8_t*>(steps.data())[i] = static_cast<int8_t>(code);
      code_sum += code;
      values[i] = centroid[i] - scale * values[i];
    }
    codes_.set_column(column, steps.data());
    const double squared_norm = compute_inner_product(centroid, centroid, dimension);
    const double squared_error =
        std::max(compute_inner_product(values.data(), values.data(), dimension),
                 squared_norm * kMinRelativeError * kMinRelativeError);
    biases_[column] = static_cast<float>(-squared_norm / 2);
    scales_[column] = scale;
    sums_[column] = scale * static_cast<float>(code_sum);
    error_factors_[column] = static_cast<float>(std::sqrt(squared_error / dimension));
  }
}

size_t CentroidScorer::get_score_buffer_size(size_t row_count) const {
  return (row_count < kMinAmxRowCount ? row_count : round_up(row_count, amx::kBlockSize)) *
         get_score_stride();
}

void CentroidScorer::compute_scores(const QuantizedRows& rows, IndexRange range,
                                    float* scores) const {
  const PanelGemmParams params{.a = &rows.codes_[range.begin * rows.step_count_],
                               .a_stride = rows.step_count_,
                               .a_scales = &rows.scales_[range.begin],
                               .a_offsets = &rows.offsets_[range.begin],
                               .a_corrections = nullptr,
                               .b = codes_.get_micro_panel(0),
                               .b_scales = scales_.data(),
                               .b_sums = sums_.data(),
                               .b_corrections = nullptr,
                               .bias = biases_.data(),
                               .row_count = range.size(),
                               .step_count = rows.step_count_,
                               .column_count = get_padded_count(),
                               .c = scores,
                               .c_stride = get_score_stride()};
  if (get_kernels().search_gemm == GemmKernel::kAmxInt8 && range.size() >= kMinAmxRowCount) {
    run_amx_gemm(GemmKernel::kAmxInt8, params);
  } else {
    run_simd_gemm(GemmKernel::kInt8Acc16, params);
  }
}

}  // namespace gnomon::search
