// GTE v1.5 and mGTE, as transformers' "gte" or the published checkpoints' "new".

#include "encoder/architectures/config_reader.h"
#include "encoder/architectures/rotary_bert.h"

namespace gnomon::encoder {
namespace {

class GteArchitecture final : public RotaryBertArchitecture {
  std::string_view get_tensor_prefix() const override { return "new."; }

  RotaryBertConfig read_config(Json json) const override {
    const bool is_original = json["model_type"].string() == "new";
    if (is_original) require_setting(json["position_embedding_type"], R"("rope")");
    require_setting(json["layer_norm_type"], R"("layer_norm")");
    require_setting(json["pack_qkv"], "true");
    for (const char* key : {"logn_attention_scale", "is_causal", "is_decoder"})
      require_setting(json[key], "false");
    RotaryBertConfig config{.hidden_size = read_size(json["hidden_size"], 768),
                            .vocabulary_size = read_size(json["vocab_size"], 250048),
                            .token_type_count = json["type_vocab_size"].unsigned_integer_or(1),
                            .max_position_count = read_size(json["max_position_embeddings"], 8192),
                            .layer_count = read_layer_count(json["num_hidden_layers"], 12),
                            .norm = {.epsilon = read_epsilon(json["layer_norm_eps"], 1e-12)},
                            .has_bias = true,
                            .names = {.layers = "encoder.layer",
                                      .qkv_proj = {"attention.qkv_proj"},
                                      .out_proj = "attention.o_proj",
                                      .attention_norm = "attn_ln",
                                      .up_and_gate_proj = {"mlp.up_gate_proj"},
                                      .output_norm = "mlp_ln"}};
    AttentionConfig attention =
        read_heads(json, config.hidden_size, read_size(json["num_attention_heads"], 12));
    attention.rope = read_uniform_rope(json, is_original ? 10000 : 160000, attention.head_dim,
                                       config.max_position_count);
    config.layer = {attention,
                    {read_size(json["intermediate_size"], 3072),
                     read_hidden_activation(json["hidden_act"], "gelu"), true}};
    return config;
  }
};

}  // namespace

const Architecture& get_gte_architecture() {
  static const GteArchitecture architecture;
  return architecture;
}

}  // namespace gnomon::encoder
