#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

/// Inputs of the kernel tests, in host memory. Matrices are row-major and unpadded.
namespace gnomon::encoder::test {

using Floats = std::vector<float>;

struct LinearLayer {
  size_t in_features;
  size_t out_features;
  Floats weight;  ///< [out_features, in_features]
  Floats bias;    ///< [out_features]
};

struct LayerNorm {
  Floats weight;  ///< [hidden_size]
  Floats bias;    ///< [hidden_size]
  float epsilon;
};

struct AttentionInput {
  size_t hidden_size() const { return head_count * head_dim; }
  /// Returns the head's bias, to be indexed by query - key, or null if there is none.
  const float* get_head_bias(size_t head) const {
    return bias.empty() ? nullptr : &bias[(2 * head + 1) * max_distance];
  }

  std::vector<size_t> sequence_lengths;
  size_t head_count;
  size_t head_dim;
  Floats qkv;  ///< [token_count, 3, head_count, head_dim]
  /// The longest sequence length plus 16, because the CPU kernel reads that far.
  size_t max_distance;
  /// [head_count, 2 * max_distance], or empty. It is added to the scores before scaling.
  Floats bias;
};

/// A token's position is its index within its sequence.
struct EmbeddingInput {
  std::vector<size_t> sequence_lengths;
  std::vector<int32_t> token_ids;
  std::vector<int32_t> type_ids;
  // Each is [entry count, hidden_size]. `type_table` may be empty.
  Floats token_table;
  Floats type_table;
  Floats position_table;
  LayerNorm norm;
};

size_t count_tokens(const std::vector<size_t>& sequence_lengths);

/// Returns normally distributed values.
Floats make_random_values(size_t count, unsigned seed, float standard_deviation = 1);
/// The weights have variance 1 / `in_features`, so that outputs are of order 1. Uses two seeds.
LinearLayer make_random_linear(size_t in_features, size_t out_features, unsigned seed);
/// Uses two seeds.
LayerNorm make_random_layer_norm(size_t hidden_size, unsigned seed);
/// `bias_scale` is the standard deviation of the relative position bias, or 0 for no bias.
AttentionInput make_random_attention_input(const std::vector<size_t>& sequence_lengths,
                                           size_t head_count, size_t head_dim, float bias_scale);

}  // namespace gnomon::encoder::test
