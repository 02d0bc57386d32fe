#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/arithmetic.h"
#include "core/memory.h"
#include "encoder/cpu/row_ops.h"
#include "gnomon/precision.h"
#include "kernels/dispatch.h"

namespace gnomon::encoder::cpu {

/// The A operand of a linear layer: [row_count, column_count] activations in the GEMM's input type,
/// quantized per row. Each row is padded with zeros.
class GemmInput {
 public:
  /// A value that was removed from an int16 row, and is multiplied in float32.
  struct Outlier {
    uint32_t column;
    float value;
  };
  static constexpr size_t kMaxOutlierCount = 16;

  /// `kernel`, which must have that precision, selects the layout.
  GemmInput(Precision precision, GemmKernel kernel, size_t row_count, size_t column_count);
  GemmInput(Precision precision, size_t row_count, size_t column_count)
      : GemmInput(precision, get_kernels().get_gemm(precision), row_count, column_count) {}

  /// Converts `values`, times `channel_scales` unless that is null. Both are
  /// [get_padded_size(column_count)].
  void store_row(size_t row, const float* values, const float* channel_scales = nullptr);

  /// In elements. Rows are aligned to cache lines, and the extra line spreads them over the cache
  /// sets.
  static size_t get_stride(size_t column_count, size_t element_size) {
    return (round_up(column_count * element_size, 64) + 64) / element_size;
  }
  const char* get_row(size_t row) const { return bytes_.data() + row * row_byte_count_; }
  size_t get_row_byte_count() const { return row_byte_count_; }
  /// Per-row dequantization scales, for int16 and int8.
  const float* get_scales() const { return scales_.data(); }
  /// Per-row dequantization offsets, for unsigned int8: the value of code 0.
  const float* get_offsets() const { return offsets_.data(); }
  /// Per-row correction factors for Winograd's inner product, for int16.
  const int32_t* get_corrections() const { return corrections_.data(); }
  std::span<const Outlier> get_outliers(size_t row) const {
    return {outliers_[row].values, outliers_[row].count};
  }

 private:
  struct OutlierList {
    size_t count;
    Outlier values[kMaxOutlierCount];
  };

  Int16Quantization store_int16_codes(size_t row, const float* values);
  void store_int16_row(size_t row, const float* values);

  Precision precision_ = Precision::kF32;
  GemmKernel kernel_ = GemmKernel::kUnsupported;
  size_t padded_column_count_ = 0;
  size_t row_byte_count_ = 0;
  AlignedArray<char> bytes_;
  AlignedArray<float> scales_;
  AlignedArray<float> offsets_;
  AlignedArray<int32_t> corrections_;
  AlignedArray<OutlierList> outliers_;
};

}  // namespace gnomon::encoder::cpu
