#pragma once

#include <array>

#include "encoder/architectures/architecture.h"
#include "encoder/architectures/weight_scope.h"

namespace gnomon::encoder {

/// The module names of a checkpoint. The defaults are transformers' own, which it saves only on
/// request. A list with one name is a fused layer, whose up part precedes its gate.
struct RotaryBertNames {
  std::string_view embedding_norm = "embeddings.LayerNorm";
  std::string_view layers = "layers";
  std::vector<std::string_view> qkv_proj = {"self_attn.q_proj", "self_attn.k_proj",
                                            "self_attn.v_proj"};
  std::string_view out_proj = "self_attn.o_proj";
  std::string_view attention_norm = "post_attention_layernorm";
  std::vector<std::string_view> up_and_gate_proj = {"mlp.up_proj", "mlp.gate_proj"};
  std::string_view down_proj = "mlp.down_proj";
  std::string_view output_norm = "post_mlp_layernorm";
};

struct RotaryBertConfig {
  size_t hidden_size;
  size_t vocabulary_size;
  size_t token_type_count;
  size_t max_position_count;
  size_t layer_count;
  NormConfig norm;
  /// Of every linear layer but the up and gate projections.
  bool has_bias;
  /// The names in the published checkpoints.
  RotaryBertNames names;
  LayerConfig layer = {};
};

/// Post-norm layers as in BERT, with RoPE and a gated feed-forward block.
class RotaryBertArchitecture : public Architecture {
 public:
  void check_config(Json config) const override { read_config(config); }
  bool accepts_auto_map() const override { return true; }
  Transformer load_transformer(ModelWeights& weights, Json config) const override;
  OutputConfig load_classifier(ModelWeights& weights, Json config) const override;

 protected:
  virtual RotaryBertConfig read_config(Json config) const = 0;
};

}  // namespace gnomon::encoder
