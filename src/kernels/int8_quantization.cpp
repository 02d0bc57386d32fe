#include "kernels/int8_quantization.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace gnomon {
namespace {

constexpr float kMinScale = 1e-30F;

float round_to_nearest(float value) {
  // Adding 1.5 * 2^23 drops the fraction, and unlike std::rint it vectorizes on any target.
  constexpr float kShift = 12582912;
  return value + kShift - kShift;
}

/// The maximum sum of the positive values, or of the negative ones, that share an int16
/// accumulator.
float compute_max_acc16_sum(std::span<const float> values) {
  float max_sum = 0;
  for (size_t group = 0; group < values.size(); group += kAcc16GroupSize) {
    float sums[4] = {};
    float magnitudes[4] = {};
    for (size_t i = 0; i < kAcc16GroupSize; ++i) {
      const float value = values[group + i];
      sums[i % 4] += value;
      magnitudes[i % 4] += std::abs(value);
    }
    for (size_t i = 0; i < 4; i += 2) {
      max_sum = std::max(max_sum,
                         (magnitudes[i] + magnitudes[i + 1] + std::abs(sums[i] + sums[i + 1])) / 2);
    }
  }
  return max_sum;
}

float quantize_with_scale(std::span<float> values, float scale) {
  for (float& value : values) value = round_to_nearest(value / scale);
  return scale;
}

}  // namespace

float quantize_for_acc32(std::span<float> values) {
  // Non-negative floats are ordered like their bit patterns, and an integer maximum vectorizes.
  int32_t abs_max_bits = 0;
  for (const float value : values)
    abs_max_bits = std::max(abs_max_bits, std::bit_cast<int32_t>(std::abs(value)));
  return quantize_with_scale(values, std::max(std::bit_cast<float>(abs_max_bits) / 127, kMinScale));
}

float quantize_for_acc16(std::span<float> values) {
  // 255 * 127 fits int16. Rounding adds at most 0.5 to each of the eight values in a sum.
  constexpr float kMaxSum = 127 - kAcc16StepCount;
  return quantize_with_scale(values, std::max(compute_max_acc16_sum(values) / kMaxSum, kMinScale));
}

}  // namespace gnomon
