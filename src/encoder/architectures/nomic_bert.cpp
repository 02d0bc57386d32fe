// Nomic BERT. Its own code reads GPT-2's config keys, and transformers reads BERT's.

#include "encoder/architectures/config_reader.h"
#include "encoder/architectures/rotary_bert.h"

namespace gnomon::encoder {
namespace {

class NomicBertArchitecture final : public RotaryBertArchitecture {
  std::string_view get_tensor_prefix() const override { return "nomic_bert."; }

  RotaryBertConfig read_config(Json json) const override {
    for (const char* key : {"prenorm", "rotary_emb_interleaved", "use_rms_norm", "parallel_block",
                            "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "causal", "is_causal"})
      require_setting(json[key], "false");
    require_setting(json["activation_function"], R"("swiglu")");
    require_setting(json["rotary_emb_scale_base"], "null");
    if (const Json fraction = json["rotary_emb_fraction"]; fraction.number_or(1) != 1)
      require_setting(fraction, "1.0");
    RotaryBertConfig config{
        .hidden_size = read_size(find_setting(json, {"hidden_size", "n_embd"}), 768),
        .vocabulary_size = read_size(json["vocab_size"], 30528),
        .token_type_count = json["type_vocab_size"].unsigned_integer_or(2),
        .max_position_count =
            read_size(find_setting(json, {"max_position_embeddings", "n_positions"}), 2048),
        .layer_count = read_layer_count(find_setting(json, {"num_hidden_layers", "n_layer"}), 12),
        .norm = {.epsilon = read_epsilon(
                     find_setting(json, {"layer_norm_eps", "layer_norm_epsilon"}), 1e-12)},
        .has_bias = false,
        .names = {"emb_ln",
                  "encoder.layers",
                  {"attn.Wqkv"},
                  "attn.out_proj",
                  "norm1",
                  {"mlp.fc11", "mlp.fc12"},
                  "mlp.fc2",
                  "norm2"}};
    AttentionConfig attention =
        read_heads(json, config.hidden_size,
                   read_size(find_setting(json, {"num_attention_heads", "n_head"}), 12));
    const double theta = read_positive(json["rotary_emb_base"], 1000);
    attention.rope = read_uniform_rope(json, theta, attention.head_dim, config.max_position_count);
    if (json["rotary_scaling_factor"] && !json["rope_parameters"]) {
      attention.rope.dynamic_scaling = {theta, read_positive(json["rotary_scaling_factor"], 1),
                                        read_size(json["max_trained_positions"], 2048)};
    }
    config.layer = {attention,
                    {read_size(find_setting(json, {"intermediate_size", "n_inner"}), 3072),
                     read_hidden_activation(json["hidden_act"], "silu"), true}};
    return config;
  }
};

}  // namespace

const Architecture& get_nomic_bert_architecture() {
  static const NomicBertArchitecture architecture;
  return architecture;
}

}  // namespace gnomon::encoder
