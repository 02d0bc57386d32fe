// EmbeddingGemma 2's text encoder. Compared with Gemma 3, it has a value norm, wider heads in its
// global layers, a per-layer input block and a final projection.

#include <charconv>

#include "encoder/architectures/config_reader.h"
#include "encoder/architectures/decoder_like.h"

namespace gnomon::encoder {
namespace {

Json get_text_config(Json json) { return json["text_config"] ? json["text_config"] : json; }

/// The keys of `per_layer_config` are layer indices, which can have leading zeros.
Json find_layer_overrides(Json json, size_t layer_index) {
  for (const Json overrides : json["per_layer_config"]) {
    size_t index = SIZE_MAX;
    std::from_chars(overrides.key().begin(), overrides.key().end(), index);
    if (index != layer_index) continue;
    for (const Json member : overrides) {
      if (member.key() != "head_dim" && member.key() != "num_key_value_heads")
        member.reject("is not supported in per_layer_config");
    }
    return overrides;
  }
  return json["per_layer_config"][""];
}

class EmbeddingGemma2Architecture final : public DecoderLikeArchitecture {
 public:
  Transformer load_transformer(ModelWeights& weights, Json model_json) const override {
    Transformer model = DecoderLikeArchitecture::load_transformer(weights, model_json);
    const Json json = get_text_config(model_json);
    const WeightScope root = find_root(weights);
    const NormConfig norm = model.final_norm->config;
    const size_t size = model.hidden_size;
    const size_t input_size = read_size(json["hidden_size_per_layer_input"], 512);
    const FusedWeights embedding_projs = root.load_fused_linear(
        "ple.per_layer_model_projection", model.layers.size(), input_size, size, false);
    // The reference divides this norm's input by sqrt(hidden_size), which only scales epsilon.
    const NormWeights embedding_norm =
        root.load_norm("ple.per_layer_projection_norm",
                       {norm.type, norm.epsilon * static_cast<float>(size)}, input_size, false);
    for (size_t i = 0; i < model.layers.size(); ++i) {
      LayerWeights& layer = model.layers[i];
      const WeightScope scope = root.get_child("layers", i).get_child("ple_block");
      layer.attention.value_norm = {norm, layer.config.attention.head_dim};
      layer.per_layer_input = {
          {.after_branch = scope.load_norm("post_per_layer_input_norm", norm, size, false)},
          {embedding_projs[i]},
          embedding_norm,
          {scope.load_linear("per_layer_input_gate", input_size, size, false)},
          {scope.load_linear("per_layer_projection", size, input_size, false)}};
      root.load_tensor(fmt::format("layers.{}", i), "layer_scalar", {1})
          .read_row(0, &layer.config.output_scale);
    }
    model.final_proj = root.load_linear("embedding_projection",
                                        read_size(json["embedding_dim"], 768), size, false);
    if (!model_json["text_config"]) return model;
    for (const auto& [key, default_id] : {std::pair{"image_token_id", 258880},
                                          {"audio_token_id", 258881},
                                          {"video_token_id", 258884}})
      model.placeholder_ids.push_back(
          static_cast<TokenId>(model_json[key].unsigned_integer_or(default_id)));
    if (const Json id = json["pad_token_id"])
      model.placeholder_embedding_id =
          static_cast<TokenId>(id.unsigned_integer(model.token_embeddings.rows - 1));
    return model;
  }

 private:
  DecoderConfig read_config(Json model_json) const override {
    const Json json = get_text_config(model_json);
    require_setting(json["is_causal"], "false");
    require_setting(json["rope_scaling"], "null");
    DecoderConfig config{
        .hidden_size = read_size(json["hidden_size"], 512),
        .vocabulary_size = read_size(json["vocab_size"], 262144),
        .max_position_count = read_size(json["max_position_embeddings"], 262144),
        .norm = {NormConfig::Type::kRmsNorm, read_epsilon(json["rms_norm_eps"], 1e-6)},
        .has_attention_bias = json["attention_bias"].boolean_or(false),
        .is_gemma = true};
    const size_t head_count = read_size(json["num_attention_heads"], 4);
    const size_t layer_count = read_layer_count(json["num_hidden_layers"], 24);
    const size_t global_period = read_size(json["sliding_window_pattern"], 6);
    for (size_t i = 0; i < layer_count; ++i) {
      const bool is_sliding =
          is_sliding_layer(json, i, (i + 1) % global_period != 0) && i + 1 < layer_count;
      const bool uses_global_shape = !is_sliding && !json.contains("per_layer_config");
      const Json overrides = find_layer_overrides(json, i);
      AttentionConfig attention =
          read_heads(overrides, config.hidden_size, head_count,
                     uses_global_shape ? read_size(json["global_head_dim"], 512)
                                       : read_size(json["head_dim"], 256));
      attention.kv_head_count =
          read_kv_head_count(overrides["num_key_value_heads"],
                             uses_global_shape ? read_size(json["num_global_key_value_heads"], 1)
                                               : read_size(json["num_key_value_heads"], 2),
                             head_count);
      attention.scale = 1;
      if (is_sliding) attention.window = read_size(json["sliding_window"], 512);
      const Json parameters = get_layer_rope_parameters(json, is_sliding);
      attention.rope = read_rope(json, {parameters, parameters, is_sliding ? 1e4 : 1e6,
                                        attention.head_dim, config.max_position_count});
      config.layers.push_back(
          {attention,
           {read_size(json["intermediate_size"], 2048),
            read_hidden_activation(json["hidden_activation"], "gelu_pytorch_tanh"), true}});
    }
    return config;
  }
};

}  // namespace

const Architecture& get_embedding_gemma2_architecture() {
  static const EmbeddingGemma2Architecture architecture;
  return architecture;
}

}  // namespace gnomon::encoder
