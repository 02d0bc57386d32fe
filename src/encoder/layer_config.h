#pragma once

#include <cstddef>

#include "encoder/rope.h"
#include "gnomon/tokens.h"

namespace gnomon::encoder {

enum class Activation { kIdentity, kGelu, kGeluTanh, kSilu, kRelu, kTanh, kSigmoid };

struct NormConfig {
  enum class Type { kLayerNorm, kRmsNorm };

  Type type = Type::kLayerNorm;
  float epsilon = 0;
  /// Added to the stored weights. Gemma 3 stores them minus 1.
  float weight_offset = 0;

  bool operator==(const NormConfig&) const = default;
};

struct AttentionConfig {
  size_t head_count = 0;
  /// A divisor of `head_count`.
  size_t kv_head_count = 0;
  size_t head_dim = 0;
  /// Multiplies the scores.
  float scale = 0;
  /// The maximum distance between a query and its keys.
  size_t window = kNoLimit;
  bool is_causal = false;
  RopeConfig rope = {};

  size_t get_query_size() const { return head_count * head_dim; }
  size_t get_key_size() const { return kv_head_count * head_dim; }
  bool operator==(const AttentionConfig&) const = default;
};

struct FeedForwardConfig {
  size_t intermediate_size = 0;
  Activation activation = Activation::kGelu;
  /// If set, `up_proj` has two parts, and the result is activation(first) * second.
  bool is_gated = false;

  bool operator==(const FeedForwardConfig&) const = default;
};

/// The shape of one transformer layer. Its norms and biases are those that its `Layer` has.
struct LayerConfig {
  AttentionConfig attention;
  FeedForwardConfig feed_forward;
  /// Multiplies the residual stream after the layer.
  float output_scale = 1;

  bool operator==(const LayerConfig&) const = default;
};

}  // namespace gnomon::encoder
