#pragma once

#include <array>
#include <string_view>

#include "encoder/architectures/architecture.h"
#include "encoder/architectures/weight_scope.h"

namespace gnomon::encoder {

/// The keys of config.json.
struct BertConfigKeys {
  std::string_view hidden_size = "hidden_size";
  std::string_view head_count = "num_attention_heads";
  std::string_view intermediate_size = "intermediate_size";
  std::string_view layer_count = "num_hidden_layers";
  std::string_view activation = "hidden_act";
  /// Empty if the architecture always uses 1e-12.
  std::string_view norm_epsilon = "layer_norm_eps";
};

/// The module names of a layer.
struct BertLayerNames {
  std::string_view layers = "encoder.layer";
  std::array<std::string_view, 3> qkv_proj = {"attention.self.query", "attention.self.key",
                                              "attention.self.value"};
  std::string_view out_proj = "attention.output.dense";
  std::string_view attention_norm = "attention.output.LayerNorm";
  std::string_view up_proj = "intermediate.dense";
  std::string_view down_proj = "output.dense";
  std::string_view output_norm = "output.LayerNorm";
};

/// The module names of a sequence classifier.
struct BertClassifierNames {
  std::string_view dense = "classifier.dense";
  Activation activation = Activation::kTanh;
  std::string_view out_proj = "classifier.out_proj";
};

/// How an architecture differs from BERT.
struct BertVariant {
  enum class Positions { kFromZero, kAfterPaddingId, kAfterIdOne };

  std::string_view tensor_prefix;
  bool has_token_types = true;
  Positions positions = Positions::kFromZero;
  bool has_relative_position_bias = false;
  BertConfigKeys keys = {};
  BertLayerNames names = {};
  BertClassifierNames classifier = {};
};

/// A post-norm encoder with absolute position embeddings.
class BertLikeArchitecture final : public Architecture {
 public:
  explicit BertLikeArchitecture(const BertVariant& variant) : variant_(variant) {}

  void check_config(Json config) const override;
  std::string_view get_tensor_prefix() const override { return variant_.tensor_prefix; }
  size_t get_first_position(Json config) const override;
  bool depends_on_left_padding(bool has_classifier) const override {
    return has_classifier || variant_.positions == BertVariant::Positions::kFromZero;
  }
  Transformer load_transformer(ModelWeights& weights, Json config) const override;
  OutputConfig load_classifier(ModelWeights& weights, Json config) const override;

 private:
  WeightScope find_root(ModelWeights& weights) const;

  BertVariant variant_;
};

}  // namespace gnomon::encoder
