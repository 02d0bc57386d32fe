// int8 linear layers on oneDNN, which needs a separate pass for dequantization.

#include "encoder/cpu/int8_rows.h"
#include "encoder/cpu/linear.h"

namespace gnomon::encoder::cpu {
namespace {

class OneDnnInt8Linear final : public Linear {
 public:
  explicit OneDnnInt8Linear(const PaddedWeights& weights)
      : Linear(weights), scales_(output_size_), weight_sums_(output_size_), bias_(output_size_) {
    AlignedArray<float> row(input_size_);
    AlignedArray<float> row_codes(input_size_);
    const auto read_codes = [&](size_t output, float* codes) {
      bias_[output] = weights.read_row(output, row.data());
      const auto [scale, sum] = quantize_int8_weights(row.data(), input_size_, row_codes.data());
      scales_[output] = scale;
      weight_sums_[output] = sum;
      std::copy_n(row_codes.data(), input_size_, codes);
      return 0.0F;
    };
    integer_gemm_ =
        make_onednn_linear({input_size_, output_size_, read_codes}, GemmKernel::kOneDnnInt8);
  }

  void multiply(const GemmInput& input, size_t first_row, size_t row_count, size_t panel,
                float* output) const override {
    integer_gemm_->multiply(input, first_row, row_count, panel, output);
    const size_t first_column = panel * kPanelWidth;
    for (size_t row = 0; row < row_count; ++row) {
      dequantize_sums(output + row * get_output_stride() + first_column, get_panel_width(panel),
                      {input.get_scales()[first_row + row], input.get_offsets()[first_row + row]},
                      &scales_[first_column], &weight_sums_[first_column], &bias_[first_column]);
    }
  }

 private:
  AlignedArray<float> scales_;
  AlignedArray<float> weight_sums_;
  AlignedArray<float> bias_;
  std::unique_ptr<Linear> integer_gemm_;
};

}  // namespace

std::unique_ptr<Linear> make_onednn_int8_linear(const PaddedWeights& weights) {
  return std::make_unique<OneDnnInt8Linear>(weights);
}

}  // namespace gnomon::encoder::cpu
