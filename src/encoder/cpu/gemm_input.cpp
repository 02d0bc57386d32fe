#include "encoder/cpu/gemm_input.h"

#include <algorithm>
#include <cmath>

#include "encoder/cpu/int8_rows.h"
#include "encoder/padded_weights.h"

namespace gnomon::encoder::cpu {
namespace {

size_t get_element_size(Precision precision) {
  return precision == Precision::kF32 ? 4 : precision == Precision::kInt8 ? 1 : 2;
}

size_t compute_row_byte_count(Precision precision, GemmKernel kernel, size_t column_count) {
  if (kernel == GemmKernel::kAmxInt16) return 2 * GemmInput::get_stride(column_count, 1);
  if (kernel == GemmKernel::kInt8ModularAcc16) {
    const size_t block_count = ceil_div(column_count, modular_acc16::kBlockSize);
    return GemmInput::get_stride(block_count * sizeof(modular_acc16::Block), 1);
  }
  return GemmInput::get_stride(column_count * get_element_size(precision), 1);
}

float* get_scratch_row(size_t size) {
  thread_local AlignedArray<float> row;
  if (row.size() < size) row = AlignedArray<float>(size);
  return row.data();
}

}  // namespace

GemmInput::GemmInput(Precision precision, GemmKernel kernel, size_t row_count, size_t column_count)
    : precision_(precision),
      kernel_(kernel),
      padded_column_count_(get_padded_size(column_count)),
      row_byte_count_(compute_row_byte_count(precision, kernel, column_count)),
      bytes_(row_count * row_byte_count_),
      scales_(row_count),
      offsets_(row_count),
      corrections_(row_count),
      outliers_(row_count) {}

Int16Quantization GemmInput::store_int16_codes(size_t row, const float* values) {
  const size_t size = padded_column_count_;
  auto* output = reinterpret_cast<int8_t*>(&bytes_[row * row_byte_count_]);
  if (kernel_ != GemmKernel::kAmxInt16)
    return quantize_int16(values, size, reinterpret_cast<int16_t*>(output));
  return quantize_split_int16(values, size, output, output + row_byte_count_ / 2);
}

/// A few huge values would leave the others only a few bits, so they are taken out of the row if
/// the others have less than 1/64 of its sum of squares.
void GemmInput::store_int16_row(size_t row, const float* values) {
  constexpr float kOutlierRange = 16;
  constexpr float kMinInlierFraction = 1.0F / 64;
  const size_t size = padded_column_count_;
  OutlierList& outliers = outliers_[row];
  for (outliers.count = 0;;) {
    const auto [scale, correction, max_magnitude, norm] = store_int16_codes(row, values);
    scales_[row] = scale;
    corrections_[row] = correction;
    if (!(max_magnitude * max_magnitude * kMaxOutlierCount > norm * norm)) return;
    const float threshold = max_magnitude / kOutlierRange;
    const InlierStatistics inliers = measure_inliers(values, size, threshold);
    if (outliers.count + inliers.outlier_count > kMaxOutlierCount ||
        !(inliers.sum_of_squares < kMinInlierFraction * norm * norm))
      return;
    float* inlier_values = get_scratch_row(size);
    for (uint32_t i = 0; i < size; ++i) {
      const bool is_outlier = std::abs(values[i]) > threshold;
      if (is_outlier) outliers.values[outliers.count++] = {i, values[i]};
      inlier_values[i] = is_outlier ? 0 : values[i];
    }
    values = inlier_values;
  }
}

void GemmInput::store_row(size_t row, const float* values, const float* channel_scales) {
  char* output = &bytes_[row * row_byte_count_];
  const size_t size = padded_column_count_;
  if (channel_scales != nullptr) {
    float* scaled_values = get_scratch_row(size);
    std::copy_n(values, size, scaled_values);
    apply_activation(Activation::kIdentity, scaled_values, channel_scales, size);
    values = scaled_values;
  }
  if (precision_ == Precision::kInt16) {
    store_int16_row(row, values);
  } else if (kernel_ == GemmKernel::kInt8ModularAcc16) {
    scales_[row] =
        quantize_modular_activations(values, size, reinterpret_cast<modular_acc16::Block*>(output));
  } else if (precision_ == Precision::kInt8) {
    const auto [scale, offset] = quantize_uint8(values, size, reinterpret_cast<uint8_t*>(output));
    scales_[row] = scale;
    offsets_[row] = offset;
  } else if (precision_ == Precision::kBF16) {
    round_to_bf16(values, size, reinterpret_cast<uint16_t*>(output));
  } else {
    std::copy_n(values, size, reinterpret_cast<float*>(output));
  }
}

}  // namespace gnomon::encoder::cpu
