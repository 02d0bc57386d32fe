#include "encoder/rope.h"

#include <cmath>

namespace gnomon::encoder {

std::vector<float> compute_inverse_frequencies(double theta, size_t head_dim) {
  std::vector<float> frequencies(head_dim / 2);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const float exponent = static_cast<float>(2 * i) / static_cast<float>(head_dim);
    frequencies[i] = 1 / std::pow(static_cast<float>(theta), exponent);
  }
  return frequencies;
}

std::vector<float> RopeConfig::get_inverse_frequencies(size_t sequence_length) const {
  if (!depends_on_length(sequence_length)) return inverse_frequencies;
  const auto [theta, factor, trained_length] = *dynamic_scaling;
  const double ratio = static_cast<double>(sequence_length) / static_cast<double>(trained_length);
  const size_t head_dim = 2 * inverse_frequencies.size();
  const auto size = static_cast<double>(head_dim);
  return compute_inverse_frequencies(
      theta * std::pow(factor * ratio - (factor - 1), size / (size - 2)), head_dim);
}

RopeTable::RopeTable(const RopeConfig& config, size_t position_count)
    : head_dim_(2 * config.inverse_frequencies.size()), values_(position_count * head_dim_) {
  const std::vector<float> frequencies = config.get_inverse_frequencies(position_count);
  for (size_t position = 0; position < position_count; ++position) {
    float* row = &values_[position * head_dim_];
    for (size_t i = 0; i < frequencies.size(); ++i) {
      // The reference rounds the angle to float32, which is significant at large positions.
      const float angle = static_cast<float>(position) * frequencies[i];
      row[i] = std::cos(angle) * config.scale;
      row[frequencies.size() + i] = std::sin(angle) * config.scale;
    }
  }
}

}  // namespace gnomon::encoder
