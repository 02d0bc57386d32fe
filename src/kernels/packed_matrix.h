#pragma once

#include <cstdint>

#include "core/arithmetic.h"
#include "core/memory.h"

namespace gnomon {

/// The B operand of a GEMM, as [micro-panel, step, column]. The columns are padded with zeros to an
/// even number of micro-panels.
class PackedMatrix {
 public:
  static constexpr size_t kMicroPanelWidth = 16;

  PackedMatrix(size_t column_count, size_t step_count)
      : step_count_(step_count),
        elements_(round_up(column_count, 2 * kMicroPanelWidth) * step_count) {}

  size_t get_step_count() const { return step_count_; }
  /// `first_column` must be a multiple of kMicroPanelWidth.
  const int32_t* get_micro_panel(size_t first_column) const {
    return elements_.data() + first_column * step_count_;
  }

  /// For a matrix of int16 values: output[i] += factor * scales[i] * B[k, first_column + i], for i
  /// below `column_count`, a multiple of kMicroPanelWidth.
  void accumulate_int16_row(size_t k, float factor, size_t first_column, size_t column_count,
                            const float* __restrict scales, float* __restrict output) const {
    const int shift = k % 2 == 0 ? 16 : 0;
    for (size_t column = 0; column < column_count; column += kMicroPanelWidth) {
      const int32_t* step = get_micro_panel(first_column + column) + k / 2 * kMicroPanelWidth;
      for (size_t i = 0; i < kMicroPanelWidth; ++i)
        output[column + i] +=
            factor * scales[column + i] * static_cast<float>(step[i] << shift >> 16);
    }
  }

  /// As `accumulate_int16_row`, for the layout of GemmKernel::kAmxInt16.
  void accumulate_split_int16_row(size_t k, float factor, size_t first_column, size_t column_count,
                                  const float* __restrict scales, float* __restrict output) const {
    const auto shift = static_cast<int>(24 - k % 4 * 8);
    for (size_t column = 0; column < column_count; column += kMicroPanelWidth) {
      const int32_t* high = get_micro_panel(2 * (first_column + column)) + k / 4 * kMicroPanelWidth;
      const int32_t* low = high + step_count_ * kMicroPanelWidth;
      for (size_t i = 0; i < kMicroPanelWidth; ++i) {
        const int32_t code = 256 * (high[i] << shift >> 24) + (low[i] << shift >> 24);
        output[column + i] += factor * scales[column + i] * static_cast<float>(code);
      }
    }
  }

  /// `steps` is [step_count].
  void set_column(size_t column, const int32_t* steps) {
    const size_t lane = column % kMicroPanelWidth;
    int32_t* destination = &elements_[(column - lane) * step_count_ + lane];
    for (size_t k = 0; k < step_count_; ++k) destination[k * kMicroPanelWidth] = steps[k];
  }

 private:
  size_t step_count_;
  AlignedArray<int32_t> elements_;
};

}  // namespace gnomon
