#include "encoder/reference_kernels.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace gnomon::encoder::test::reference {
namespace {

double compute_dot(const float* left, const auto* right, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; ++i) sum += double{left[i]} * right[i];
  return sum;
}

Doubles compute_layer_norm(Doubles values, const LayerNorm& norm) {
  const size_t hidden_size = norm.weight.size();
  const auto divisor = static_cast<double>(hidden_size);
  for (size_t offset = 0; offset < values.size(); offset += hidden_size) {
    const std::span row(&values[offset], hidden_size);
    const double mean = std::reduce(row.begin(), row.end()) / divisor;
    double variance = 0;
    for (const double value : row) variance += (value - mean) * (value - mean) / divisor;
    for (size_t i = 0; i < hidden_size; ++i)
      row[i] = (row[i] - mean) / std::sqrt(variance + norm.epsilon) * norm.weight[i] + norm.bias[i];
  }
  return values;
}

/// `column` has one value per token of a sequence.
double pool_column(PoolingMode mode, const Doubles& column, size_t skipped_token_count) {
  if (skipped_token_count >= column.size()) return 0;
  const auto values = std::span(column).subspan(skipped_token_count);
  const double sum = std::reduce(values.begin(), values.end());
  const auto count = static_cast<double>(values.size());
  if (mode == PoolingMode::kFirst) return values.front();
  if (mode == PoolingMode::kLast) return values.back();
  if (mode == PoolingMode::kMax) return std::ranges::max(values);
  if (mode == PoolingMode::kMean) return sum / count;
  if (mode == PoolingMode::kMeanSqrtLength) return sum / std::sqrt(count);
  double weighted_sum = 0;
  double weight_sum = 0;
  for (size_t token = skipped_token_count; token < column.size(); ++token) {
    const auto weight = static_cast<double>(token + 1);
    weighted_sum += weight * column[token];
    weight_sum += weight;
  }
  return weighted_sum / weight_sum;
}

}  // namespace

Doubles compute_linear(const LinearLayer& linear, const Doubles& input) {
  Doubles output;
  for (size_t offset = 0; offset < input.size(); offset += linear.in_features) {
    for (size_t i = 0; i < linear.out_features; ++i) {
      output.push_back(linear.bias[i] + compute_dot(&linear.weight[i * linear.in_features],
                                                    &input[offset], linear.in_features));
    }
  }
  return output;
}

Doubles compute_gelu(Doubles values) {
  for (double& x : values) x = x / 2 * std::erfc(-x / std::sqrt(2.0));
  return values;
}

Doubles compute_residual_layer_norm(const LinearLayer& linear, const Doubles& input,
                                    const Doubles& residual, const LayerNorm& norm) {
  Doubles sums = compute_linear(linear, input);
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += residual[i];
  return compute_layer_norm(sums, norm);
}

Doubles compute_attention(const AttentionInput& input) {
  const size_t hidden_size = input.hidden_size();
  const size_t head_dim = input.head_dim;
  const size_t qkv_stride = 3 * hidden_size;
  Doubles context;
  const float* sequence = input.qkv.data();
  for (const size_t length : input.sequence_lengths) {
    for (size_t query = 0; query < length; ++query) {
      for (size_t head = 0; head < input.head_count; ++head) {
        const float* queries = sequence + head * head_dim;
        const float* keys = queries + hidden_size;
        const float* values = keys + hidden_size;
        const float* bias = input.get_head_bias(head);
        Doubles sums(head_dim);
        double weight_sum = 0;
        for (size_t key = 0; key < length; ++key) {
          double score =
              compute_dot(queries + query * qkv_stride, keys + key * qkv_stride, head_dim);
          if (bias != nullptr) score += *(bias + query - key);
          const double weight = std::exp(score / std::sqrt(head_dim));
          for (size_t i = 0; i < head_dim; ++i) sums[i] += weight * values[key * qkv_stride + i];
          weight_sum += weight;
        }
        for (const double sum : sums) context.push_back(sum / weight_sum);
      }
    }
    sequence += length * qkv_stride;
  }
  return context;
}

Doubles compute_embeddings(const EmbeddingInput& input) {
  const size_t hidden_size = input.norm.weight.size();
  Doubles sums;
  size_t token = 0;
  for (const size_t length : input.sequence_lengths) {
    for (size_t position = 0; position < length; ++position, ++token) {
      for (size_t i = 0; i < hidden_size; ++i) {
        double sum = input.token_table[input.token_ids[token] * hidden_size + i];
        if (!input.type_table.empty())
          sum += input.type_table[input.type_ids[token] * hidden_size + i];
        sums.push_back(sum + input.position_table[position * hidden_size + i]);
      }
    }
  }
  return compute_layer_norm(sums, input.norm);
}

Doubles compute_pooling(const Pooling& pooling, const std::vector<size_t>& sequence_lengths,
                        const Floats& hidden_states, size_t hidden_size) {
  Doubles output;
  size_t first_row = 0;
  for (const size_t length : sequence_lengths) {
    for (const PoolingMode mode : pooling.modes) {
      for (size_t i = 0; i < hidden_size; ++i) {
        Doubles column(length);
        for (size_t token = 0; token < length; ++token)
          column[token] = hidden_states[(first_row + token) * hidden_size + i];
        output.push_back(pool_column(mode, column, pooling.skipped_token_count));
      }
    }
    first_row += length;
  }
  return output;
}

}  // namespace gnomon::encoder::test::reference
