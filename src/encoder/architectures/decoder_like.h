#pragma once

#include <vector>

#include "encoder/architectures/architecture.h"
#include "encoder/architectures/weight_scope.h"

namespace gnomon::encoder {

struct DecoderConfig {
  size_t hidden_size;
  size_t vocabulary_size;
  size_t max_position_count;
  NormConfig norm;
  bool has_attention_bias;
  /// Gemma scales its embeddings by sqrt(hidden_size), and also has a norm after each branch.
  bool is_gemma;
  std::vector<LayerConfig> layers = {};
};

/// Pre-norm layers with RMSNorm, QK norm, grouped KV heads and a gated feed-forward block, under
/// the tensor names of transformers' decoders.
class DecoderLikeArchitecture : public Architecture {
 public:
  void check_config(Json config) const override { read_config(config); }
  std::string_view get_tensor_prefix() const override { return "model."; }
  bool depends_on_left_padding(bool /*has_classifier*/) const override { return false; }
  Transformer load_transformer(ModelWeights& weights, Json config) const override;
  OutputConfig load_classifier(ModelWeights& weights, Json config) const override;

 protected:
  virtual DecoderConfig read_config(Json config) const = 0;
  static WeightScope find_root(ModelWeights& weights);
};

}  // namespace gnomon::encoder
