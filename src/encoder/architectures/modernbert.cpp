// ModernBERT: pre-norm layers with a gated feed-forward block, most of them with a window.

#include "core/enum_names.h"
#include "encoder/architectures/architecture.h"
#include "encoder/architectures/config_reader.h"
#include "encoder/architectures/weight_scope.h"

namespace gnomon::encoder {
namespace {

struct ModernBertConfig {
  explicit ModernBertConfig(Json json) : json(json) {
    require_setting(json["is_causal"], "false");
    // Releases of transformers disagree on the meaning of null.
    if (json.contains("local_rope_theta") && !json["local_rope_theta"] && !json["rope_parameters"])
      json["local_rope_theta"].reject("is null, but must be a number");
    const size_t head_count = read_size(json["num_attention_heads"], 12);
    const size_t global_period = read_size(json["global_attn_every_n_layers"], 3);
    for (size_t i = 0; i < read_layer_count(json["num_hidden_layers"], 22); ++i) {
      const bool is_sliding = is_sliding_layer(json, i, i % global_period != 0);
      AttentionConfig attention = read_heads(json, hidden_size, head_count);
      if (is_sliding) {
        attention.window = json["sliding_window"].unsigned_integer_or(
            json["local_attention"].unsigned_integer_or(128) / 2);
      }
      const double theta = is_sliding ? read_positive(json["local_rope_theta"], 10000)
                                      : read_positive(json["global_rope_theta"], 160000);
      attention.rope =
          read_rope(json, {json["rope_scaling"], get_layer_rope_parameters(json, is_sliding), theta,
                           attention.head_dim, max_position_count});
      layers.push_back({attention,
                        {read_size(json["intermediate_size"], 1152),
                         read_hidden_activation(json["hidden_activation"], "gelu"), true}});
    }
  }

  NormWeights load_norm(const WeightScope& scope, std::string_view module) const {
    return scope.load_norm(module, {.epsilon = read_epsilon(json["norm_eps"], 1e-5)}, hidden_size,
                           json["norm_bias"].boolean_or(false));
  }

  Json json;
  size_t hidden_size = read_size(json["hidden_size"], 768);
  size_t max_position_count = read_size(json["max_position_embeddings"], 8192);
  std::vector<LayerConfig> layers;
};

class ModernBertArchitecture final : public Architecture {
 public:
  void check_config(Json json) const override { std::ignore = ModernBertConfig(json); }
  std::string_view get_tensor_prefix() const override { return "model."; }

  Transformer load_transformer(ModelWeights& weights, Json json) const override {
    const ModernBertConfig config(json);
    const size_t size = config.hidden_size;
    const bool has_attention_bias = json["attention_bias"].boolean_or(false);
    const bool has_mlp_bias = json["mlp_bias"].boolean_or(false);
    const auto root = WeightScope::find(weights, {"model."}, "final_norm.weight");
    Transformer model;
    model.hidden_size = size;
    model.max_sequence_length = config.max_position_count;
    model.token_embeddings =
        root.load_matrix("embeddings.tok_embeddings", read_size(json["vocab_size"], 50368), size);
    model.embedding_norm = config.load_norm(root, "embeddings.norm");
    for (size_t i = 0; i < config.layers.size(); ++i) {
      const WeightScope scope = root.get_child("layers", i);
      const size_t query_size = config.layers[i].attention.get_query_size();
      const size_t intermediate_size = config.layers[i].feed_forward.intermediate_size;
      // The embeddings' norm stands in for the first layer's.
      model.layers.push_back(
          {config.layers[i],
           {{i > 0 ? std::optional(config.load_norm(scope, "attn_norm")) : std::nullopt},
            scope.load_fused_linear("attn.Wqkv", 3, query_size, size, has_attention_bias),
            {scope.load_linear("attn.Wo", size, query_size, has_attention_bias)}},
           {{config.load_norm(scope, "mlp_norm")},
            scope.load_fused_linear("mlp.Wi", 2, intermediate_size, size, has_mlp_bias),
            {scope.load_linear("mlp.Wo", size, intermediate_size, has_mlp_bias)}}});
    }
    model.final_norm = config.load_norm(root, "final_norm");
    return model;
  }

  OutputConfig load_classifier(ModelWeights& weights, Json json) const override {
    constexpr EnumNames<PoolingMode, 2> kModes = {
        {{"cls", PoolingMode::kFirst}, {"mean", PoolingMode::kMean}}};
    const ModernBertConfig config(json);
    const size_t size = config.hidden_size;
    const WeightScope root(weights, "");
    const bool has_bias = json["classifier_bias"].boolean_or(false);
    return {{parse_enum<FormatError>(kModes, "classifier_pooling",
                                     json["classifier_pooling"].string_or("cls"))},
            {DenseLayer{root.load_linear("head.dense", size, size, has_bias),
                        read_hidden_activation(json["classifier_activation"], "gelu")},
             config.load_norm(root, "head.norm"),
             DenseLayer{root.load_label_proj("classifier", size, true)}}};
  }
};

}  // namespace

const Architecture& get_modernbert_architecture() {
  static const ModernBertArchitecture architecture;
  return architecture;
}

}  // namespace gnomon::encoder
