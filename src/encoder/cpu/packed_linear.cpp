// Linear layers on our own GEMM kernels.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "encoder/cpu/int8_rows.h"
#include "encoder/cpu/linear.h"
#include "encoder/cpu/row_ops.h"
#include "kernels/amx.h"
#include "kernels/packed_matrix.h"
#include "kernels/panel_gemm.h"

namespace gnomon::encoder::cpu {
namespace {

bool is_amx(GemmKernel kernel) {
  using enum GemmKernel;
  return kernel == kAmxBf16 || kernel == kAmxInt8 || kernel == kAmxInt16;
}

bool is_int8(GemmKernel kernel) {
  using enum GemmKernel;
  return kernel == kInt8ModularAcc16 || kernel == kInt8Acc32 || kernel == kAmxInt8;
}

/// The number of packed columns for each output.
size_t count_planes(GemmKernel kernel) { return kernel == GemmKernel::kAmxInt16 ? 2 : 1; }

/// The padding of a GemmInput's rows covers a whole AMX tile or modular_acc16::Block.
size_t count_gemm_steps(GemmKernel kernel, size_t input_size) {
  if (kernel == GemmKernel::kSimdF32) return input_size;
  if (kernel == GemmKernel::kInt8ModularAcc16)
    return round_up(input_size, modular_acc16::kBlockSize) / 4;
  return round_up(input_size / (is_int8(kernel) ? 4 : 2 * count_planes(kernel)),
                  is_amx(kernel) ? amx::kTileSize : 1);
}

class PackedLinear final : public Linear {
 public:
  PackedLinear(const PaddedWeights& weights, GemmKernel kernel)
      : Linear(weights),
        kernel_(kernel),
        weights_(output_size_ * count_planes(kernel), count_gemm_steps(kernel, input_size_)),
        scales_(round_up(output_size_, amx::kBlockSize)),
        weight_sums_(scales_.size()),
        corrections_(scales_.size()),
        bias_(scales_.size()) {
    AlignedArray<float> row(input_size_);
    AlignedArray<float> scratch(input_size_);
    constexpr size_t kWidth = PackedMatrix::kMicroPanelWidth;
    const size_t plane_count = count_planes(kernel);
    AlignedArray<int32_t> steps(plane_count * weights_.get_step_count());
    for (size_t output = 0; output < output_size_; ++output) {
      bias_[output] = weights.read_row(output, row.data());
      convert_row(output, row.data(), scratch.data(), steps.data());
      for (size_t plane = 0; plane < plane_count; ++plane) {
        weights_.set_column((output / kWidth * plane_count + plane) * kWidth + output % kWidth,
                            &steps[plane * weights_.get_step_count()]);
      }
    }
  }

  void multiply(const GemmInput& input, size_t first_row, size_t row_count, size_t panel,
                float* output) const override {
    const size_t first_column = panel * kPanelWidth;
    (is_amx(kernel_) ? run_amx_gemm : run_simd_gemm)(
        kernel_, {.a = reinterpret_cast<const int32_t*>(input.get_row(first_row)),
                  .a_stride = input.get_row_byte_count() / sizeof(int32_t),
                  .a_scales = input.get_scales() + first_row,
                  .a_offsets = input.get_offsets() + first_row,
                  .a_corrections = input.get_corrections() + first_row,
                  .b = weights_.get_micro_panel(first_column * count_planes(kernel_)),
                  .b_scales = &scales_[first_column],
                  .b_sums = &weight_sums_[first_column],
                  .b_corrections = &corrections_[first_column],
                  .bias = &bias_[first_column],
                  .row_count = row_count,
                  .step_count = weights_.get_step_count(),
                  .column_count = get_panel_width(panel),
                  .c = output + first_column,
                  .c_stride = get_output_stride()});
    const auto accumulate_row = kernel_ == GemmKernel::kAmxInt16
                                    ? &PackedMatrix::accumulate_split_int16_row
                                    : &PackedMatrix::accumulate_int16_row;
    for (size_t row = 0; row < row_count; ++row) {
      for (const auto [column, value] : input.get_outliers(first_row + row)) {
        (weights_.*accumulate_row)(column, value, first_column, get_panel_width(panel),
                                   &scales_[first_column],
                                   output + row * get_output_stride() + first_column);
      }
    }
  }

 private:
  void convert_row(size_t output, const float* row, float* scratch, int32_t* steps) {
    if (kernel_ == GemmKernel::kInt8ModularAcc16) {
      scales_[output] =
          quantize_modular_weights(row, input_size_, reinterpret_cast<uint8_t*>(steps));
    } else if (is_int8(kernel_)) {
      const auto [scale, sum] = quantize_int8_weights(row, input_size_, scratch);
      scales_[output] = scale;
      weight_sums_[output] = sum;
      std::transform(scratch, scratch + input_size_, reinterpret_cast<int8_t*>(steps),
                     [](float code) { return static_cast<int8_t>(std::isnan(code) ? 0 : code); });
    } else if (kernel_ == GemmKernel::kSimdF32) {
      std::memcpy(steps, row, input_size_ * sizeof(float));
    } else if (kernel_ == GemmKernel::kAmxBf16) {
      round_to_bf16(row, input_size_, reinterpret_cast<uint16_t*>(steps));
    } else if (kernel_ == GemmKernel::kAmxInt16) {
      scales_[output] =
          quantize_split_int16(row, input_size_, reinterpret_cast<int8_t*>(steps),
                               reinterpret_cast<int8_t*>(steps + weights_.get_step_count()))
              .scale;
    } else {
      const Int16Quantization quantization =
          quantize_int16(row, input_size_, reinterpret_cast<int16_t*>(steps));
      scales_[output] = quantization.scale;
      corrections_[output] = quantization.correction;
    }
  }

  GemmKernel kernel_;
  PackedMatrix weights_;
  AlignedArray<float> scales_;
  AlignedArray<float> weight_sums_;
  AlignedArray<int32_t> corrections_;
  AlignedArray<float> bias_;
};

}  // namespace

std::unique_ptr<Linear> make_packed_linear(const PaddedWeights& weights, GemmKernel kernel) {
  return std::make_unique<PackedLinear>(weights, kernel);
}

}  // namespace gnomon::encoder::cpu
