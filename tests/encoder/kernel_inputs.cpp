#include "encoder/kernel_inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace gnomon::encoder::test {

size_t count_tokens(const std::vector<size_t>& sequence_lengths) {
  return std::reduce(sequence_lengths.begin(), sequence_lengths.end());
}

Floats make_random_values(size_t count, unsigned seed, float standard_deviation) {
  Floats values(count);
  std::mt19937 generator(seed);
  for (float& value : values)
    value = standard_deviation * std::normal_distribution<float>()(generator);
  return values;
}

LinearLayer make_random_linear(size_t in_features, size_t out_features, unsigned seed) {
  const float weight_scale = 1 / std::sqrt(static_cast<float>(in_features));
  return {in_features, out_features,
          make_random_values(out_features * in_features, seed, weight_scale),
          make_random_values(out_features, seed + 1, 0.5F)};
}

LayerNorm make_random_layer_norm(size_t hidden_size, unsigned seed) {
  // Larger than any model's epsilon, so that a kernel which ignores it fails in f32.
  constexpr float kEpsilon = 1e-2F;
  Floats weight = make_random_values(hidden_size, seed, 0.2F);
  for (float& value : weight) value += 1;
  return {weight, make_random_values(hidden_size, seed + 1, 0.2F), kEpsilon};
}

AttentionInput make_random_attention_input(const std::vector<size_t>& sequence_lengths,
                                           size_t head_count, size_t head_dim, float bias_scale) {
  const size_t max_distance = std::ranges::max(sequence_lengths) + 16;
  return {.sequence_lengths = sequence_lengths,
          .head_count = head_count,
          .head_dim = head_dim,
          .qkv = make_random_values(count_tokens(sequence_lengths) * 3 * head_count * head_dim, 4),
          .max_distance = max_distance,
          .bias = make_random_values(bias_scale == 0 ? 0 : head_count * 2 * max_distance, 5,
                                     bias_scale)};
}

}  // namespace gnomon::encoder::test
