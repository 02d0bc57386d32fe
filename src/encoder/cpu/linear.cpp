#include "encoder/cpu/linear.h"

#include <cmath>
#include <vector>

#include "encoder/cpu/row_ops.h"

namespace gnomon::encoder::cpu {
namespace {

/// A model can pair a huge activation with tiny weights, or the reverse, and one quantization scale
/// per row then loses the other channels. This returns powers of two that bring each input
/// channel's weights to the median magnitude, or null if none is far from it.
AlignedArray<float> compute_channel_scales(const PaddedWeights& weights, size_t channel_count) {
  constexpr float kMaxRatio = 8;
  AlignedArray<float> row(weights.input_size);
  AlignedArray<float> scales(weights.input_size);
  for (size_t output = 0; output < weights.output_size; ++output) {
    weights.read_row(output, row.data());
    accumulate_normalized_squares(row.data(), row.size(), scales.data());
  }
  std::vector<float> sums(scales.data(), scales.data() + channel_count);
  if (!all_finite(sums)) return {};
  std::ranges::nth_element(sums, sums.begin() + static_cast<ptrdiff_t>(channel_count / 2));
  const float median = sums[channel_count / 2];
  if (median < 1e-20F) return {};
  bool has_outlier = false;
  for (size_t i = 0; i < channel_count; ++i) {
    const float ratio = std::sqrt(scales[i] / median);
    const bool is_outlier = ratio > kMaxRatio || ratio < 1 / kMaxRatio;
    scales[i] = is_outlier ? std::exp2(std::round(std::log2(ratio))) : 1;
    has_outlier |= is_outlier;
  }
  return has_outlier ? std::move(scales) : AlignedArray<float>();
}

}  // namespace

std::unique_ptr<Linear> make_linear(const FusedWeights& weights, Precision precision) {
  const GemmKernel kernel = get_kernels().get_gemm(precision);
  const PaddedWeights source = pad_weights(weights);
  if (precision != Precision::kInt16 && precision != Precision::kInt8)
    return make_gemm_linear(source, kernel);

  AlignedArray<float> scales = compute_channel_scales(source, weights[0].weight.columns);
  AlignedArray<float> inverse_scales(source.input_size);
  for (size_t i = 0; scales.data() != nullptr && i < source.input_size; ++i)
    inverse_scales[i] = scales[i] > 0 ? 1 / scales[i] : 0;
  const auto read_row = [&](size_t output, float* row) {
    const float bias = source.read_row(output, row);
    if (scales.data() != nullptr)
      apply_activation(Activation::kIdentity, row, inverse_scales.data(), source.input_size);
    return bias;
  };
  auto linear = make_gemm_linear({source.input_size, source.output_size, read_row}, kernel);
  linear->channel_scales_ = std::move(scales);
  return linear;
}

std::unique_ptr<Linear> make_gemm_linear(const PaddedWeights& weights, GemmKernel kernel) {
#ifdef __x86_64__
  using enum GemmKernel;
  if (kernel == kOneDnnInt8) return make_onednn_int8_linear(weights);
  if (kernel == kOneDnnF32 || kernel == kOneDnnBf16) return make_onednn_linear(weights, kernel);
#endif
  return make_packed_linear(weights, kernel);
}

}  // namespace gnomon::encoder::cpu
