#include "encoder/architectures/config_reader.h"
#include "encoder/architectures/decoder_like.h"

namespace gnomon::encoder {
namespace {

class Qwen3Architecture final : public DecoderLikeArchitecture {
  DecoderConfig read_config(Json json) const override {
    DecoderConfig config{
        .hidden_size = read_size(json["hidden_size"], 4096),
        .vocabulary_size = read_size(json["vocab_size"], 151936),
        .max_position_count = read_size(json["max_position_embeddings"], 32768),
        .norm = {NormConfig::Type::kRmsNorm, read_epsilon(json["rms_norm_eps"], 1e-6)},
        .has_attention_bias = json["attention_bias"].boolean_or(false),
        .is_gemma = false};
    const size_t head_count = read_size(json["num_attention_heads"], 32);
    AttentionConfig attention = read_heads(json, config.hidden_size, head_count, 128);
    attention.kv_head_count =
        read_kv_head_count(json["num_key_value_heads"],
                           json.contains("num_key_value_heads") ? head_count : 32, head_count);
    attention.is_causal = json["is_causal"].boolean_or(true);
    attention.rope = read_uniform_rope(json, 10000, attention.head_dim, config.max_position_count);
    const FeedForwardConfig feed_forward{read_size(json["intermediate_size"], 22016),
                                         read_hidden_activation(json["hidden_act"], "silu"), true};
    const bool has_window = json["use_sliding_window"].boolean_or(false) &&
                            (json["sliding_window"] || !json.contains("sliding_window"));
    const size_t first_sliding_layer = json["max_window_layers"].unsigned_integer_or(28);
    for (size_t i = 0; i < read_layer_count(json["num_hidden_layers"], 32); ++i) {
      config.layers.push_back({attention, feed_forward});
      if (!is_sliding_layer(json, i, has_window && i >= first_sliding_layer)) continue;
      if (!has_window)
        json["layer_types"].reject("has sliding_attention, but there is no sliding_window");
      // A causal window counts the query itself.
      config.layers[i].attention.window =
          read_size(json["sliding_window"], 4096) - (attention.is_causal ? 1 : 0);
    }
    return config;
  }
};

}  // namespace

const Architecture& get_qwen3_architecture() {
  static const Qwen3Architecture architecture;
  return architecture;
}

}  // namespace gnomon::encoder
