#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "core/arithmetic.h"
#include "encoder/cpu/gemm_input.h"
#include "encoder/padded_weights.h"
#include "kernels/dispatch.h"

namespace gnomon::encoder::cpu {

/// The stride of float32 activations. The extra cache line spreads a column over the cache sets.
constexpr size_t get_row_stride(size_t column_count) { return get_padded_size(column_count) + 16; }

/// The maximum row count of one GEMM call. A call can read and write this many rows regardless.
inline constexpr size_t kBlockRows = 96;

/// A linear layer with packed weights, divided into panels of outputs for threads to share. The
/// result for a row does not depend on the other rows.
class Linear {
 public:
  static constexpr size_t kPanelWidth = 192;

  explicit Linear(const PaddedWeights& weights)
      : input_size_(weights.input_size), output_size_(weights.output_size) {}
  virtual ~Linear() = default;

  size_t get_input_size() const { return input_size_; }
  size_t get_panel_count() const { return ceil_div(output_size_, kPanelWidth); }
  size_t get_output_stride() const { return get_row_stride(output_size_); }

  /// Stores `values`, which is [get_input_size()], as a row of this layer's input.
  void store_input_row(GemmInput& input, size_t row, const float* values) const {
    input.store_row(row, values, channel_scales_.data());
  }

  /// Computes one panel of `input * weights^T + bias` for `row_count` rows from `first_row`.
  /// `output` is [kBlockRows, get_output_stride()], and its row 0 corresponds to `first_row`.
  virtual void multiply(const GemmInput& input, size_t first_row, size_t row_count, size_t panel,
                        float* output) const = 0;

 protected:
  size_t get_panel_width(size_t panel) const {
    return std::min(kPanelWidth, output_size_ - panel * kPanelWidth);
  }

  size_t input_size_;
  size_t output_size_;

 private:
  friend std::unique_ptr<Linear> make_linear(const FusedWeights& weights, Precision precision);

  /// [input_size], or null. The input is multiplied by these, and the weights were divided by them.
  AlignedArray<float> channel_scales_;
};

/// Uses the fastest kernel for `precision`, which must be supported.
std::unique_ptr<Linear> make_linear(const FusedWeights& weights, Precision precision);
/// Converts `weights` to the input type of `kernel`, without channel scales.
std::unique_ptr<Linear> make_gemm_linear(const PaddedWeights& weights, GemmKernel kernel);

std::unique_ptr<Linear> make_packed_linear(const PaddedWeights& weights, GemmKernel kernel);
std::unique_ptr<Linear> make_onednn_int8_linear(const PaddedWeights& weights);
/// With kOneDnnInt8, this requires integer weights, and writes the bits of int32 sums.
std::unique_ptr<Linear> make_onednn_linear(const PaddedWeights& weights, GemmKernel kernel);

}  // namespace gnomon::encoder::cpu
