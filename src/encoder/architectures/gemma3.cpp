// Gemma 3's text model, which EmbeddingGemma runs with bidirectional attention.

#include <cmath>

#include "encoder/architectures/config_reader.h"
#include "encoder/architectures/decoder_like.h"

namespace gnomon::encoder {
namespace {

class Gemma3Architecture final : public DecoderLikeArchitecture {
  DecoderConfig read_config(Json json) const override {
    require_setting(json["attn_logit_softcapping"], "null");
    DecoderConfig config{
        .hidden_size = read_size(json["hidden_size"], 2304),
        .vocabulary_size = read_size(json["vocab_size"], 262208),
        .max_position_count = read_size(json["max_position_embeddings"], 131072),
        .norm = {NormConfig::Type::kRmsNorm, read_epsilon(json["rms_norm_eps"], 1e-6), 1},
        .has_attention_bias = json["attention_bias"].boolean_or(false),
        .is_gemma = true};
    const size_t head_count = read_size(json["num_attention_heads"], 8);
    const bool is_bidirectional = json["use_bidirectional_attention"].boolean_or(false);
    const bool is_causal = json["is_causal"].boolean_or(true);
    // With use_bidirectional_attention, sliding_window counts both sides.
    const size_t stored_window = read_size(json["sliding_window"], 4096);
    const size_t window = is_bidirectional ? stored_window / 2 + 1 : stored_window;
    const size_t global_period = read_size(json["sliding_window_pattern"], 6);
    for (size_t i = 0; i < read_layer_count(json["num_hidden_layers"], 26); ++i) {
      const bool is_sliding = is_sliding_layer(json, i, (i + 1) % global_period != 0);
      AttentionConfig attention = read_heads(json, config.hidden_size, head_count, 256);
      attention.kv_head_count = read_kv_head_count(json["num_key_value_heads"], 4, head_count);
      attention.scale =
          1 / std::sqrt(static_cast<float>(read_size(json["query_pre_attn_scalar"], 256)));
      attention.is_causal = is_causal && !is_bidirectional;
      if (is_sliding) attention.window = window - (is_causal ? 1 : 0);
      const Json parameters = get_layer_rope_parameters(json, is_sliding);
      const double theta = is_sliding ? read_positive(json["rope_local_base_freq"], 1e4)
                                      : read_positive(json["rope_theta"], 1e6);
      attention.rope = read_rope(json, {is_sliding ? parameters : json["rope_scaling"], parameters,
                                        theta, attention.head_dim, config.max_position_count});
      config.layers.push_back(
          {attention,
           {read_size(json["intermediate_size"], 9216),
            read_hidden_activation(json["hidden_activation"], "gelu_pytorch_tanh"), true}});
    }
    return config;
  }
};

}  // namespace

const Architecture& get_gemma3_architecture() {
  static const Gemma3Architecture architecture;
  return architecture;
}

}  // namespace gnomon::encoder
