#include "encoder/architectures/decoder_like.h"

#include <cmath>

#include "core/bytes.h"
#include "core/errors.h"

namespace gnomon::encoder {
namespace {

LayerWeights load_decoder_layer(const WeightScope& scope, const DecoderConfig& config,
                                const LayerConfig& layer) {
  const size_t size = config.hidden_size;
  const AttentionConfig& attention = layer.attention;
  const size_t intermediate_size = layer.feed_forward.intermediate_size;
  const bool has_bias = config.has_attention_bias;
  const auto load_norm = [&](std::string_view module, size_t norm_size) {
    return scope.load_norm(module, config.norm, norm_size, false);
  };
  LayerWeights weights{
      layer,
      {{load_norm("input_layernorm", size)},
       {scope.load_linear("self_attn.q_proj", attention.get_query_size(), size, has_bias),
        scope.load_linear("self_attn.k_proj", attention.get_key_size(), size, has_bias),
        scope.load_linear("self_attn.v_proj", attention.get_key_size(), size, has_bias)},
       {scope.load_linear("self_attn.o_proj", size, attention.get_query_size(), has_bias)},
       load_norm("self_attn.q_norm", attention.head_dim),
       load_norm("self_attn.k_norm", attention.head_dim)},
      {{load_norm(config.is_gemma ? "pre_feedforward_layernorm" : "post_attention_layernorm",
                  size)},
       {scope.load_linear("mlp.gate_proj", intermediate_size, size, false),
        scope.load_linear("mlp.up_proj", intermediate_size, size, false)},
       {scope.load_linear("mlp.down_proj", size, intermediate_size, false)}}};
  if (config.is_gemma) {
    weights.attention.norms.after_branch = load_norm("post_attention_layernorm", size);
    weights.feed_forward.norms.after_branch = load_norm("post_feedforward_layernorm", size);
  }
  return weights;
}

}  // namespace

WeightScope DecoderLikeArchitecture::find_root(ModelWeights& weights) {
  return WeightScope::find(weights, {"model.", "language_model.", "model.language_model."},
                           "embed_tokens.weight");
}

Transformer DecoderLikeArchitecture::load_transformer(ModelWeights& weights, Json json) const {
  const DecoderConfig config = read_config(json);
  const WeightScope root = find_root(weights);
  Transformer model;
  model.hidden_size = config.hidden_size;
  model.max_sequence_length = config.max_position_count;
  model.token_embeddings =
      root.load_matrix("embed_tokens", config.vocabulary_size, config.hidden_size);
  if (config.is_gemma) model.embedding_scale = std::sqrt(static_cast<float>(config.hidden_size));
  for (size_t i = 0; i < config.layers.size(); ++i)
    model.layers.push_back(
        load_decoder_layer(root.get_child("layers", i), config, config.layers[i]));
  model.final_norm = root.load_norm("norm", config.norm, config.hidden_size, false);
  return model;
}

OutputConfig DecoderLikeArchitecture::load_classifier(ModelWeights& weights, Json json) const {
  const DecoderConfig config = read_config(json);
  if (!config.layers[0].attention.is_causal)
    throw_error<FormatError>("a sequence classifier on a bidirectional decoder is not supported");
  return {
      {PoolingMode::kLast},
      {DenseLayer{WeightScope(weights, "").load_label_proj("score", config.hidden_size, false)}}};
}

OutputConfig load_logit_score(ModelWeights& weights, const Transformer& model, Json config,
                              size_t true_id, std::optional<size_t> false_id) {
  if (dynamic_cast<const DecoderLikeArchitecture*>(&get_architecture(config)) == nullptr)
    config["model_type"].reject("is not a decoder, so it has no logits for LogitScore");
  if (config["final_logit_softcapping"])
    config["final_logit_softcapping"].reject("is not supported");
  const WeightScope root(weights, "");
  const size_t vocabulary_size = model.token_embeddings.rows;
  // A checkpoint with tied weights omits lm_head.
  const bool is_tied =
      config["tie_word_embeddings"].boolean_or(true) && !root.contains("lm_head.weight");
  const Tensor lm_head = is_tied ? model.token_embeddings
                                 : root.load_matrix("lm_head", vocabulary_size, model.hidden_size);
  const auto difference = std::make_shared<std::vector<float>>(model.hidden_size);
  const auto add_row = [&](size_t id, float sign) {
    if (id >= vocabulary_size)
      throw_error<FormatError>("LogitScore has {} = {}, but vocab_size is {}",
                               sign > 0 ? "true_token_id" : "false_token_id", id, vocabulary_size);
    std::vector<float> row(model.hidden_size);
    lm_head.read_row(id, row.data());
    for (size_t i = 0; i < row.size(); ++i) (*difference)[i] += sign * row[i];
  };
  add_row(true_id, 1);
  if (false_id) add_row(*false_id, -1);
  const Tensor weight{view_bytes(*difference).data(), DataType::kF32, 1, model.hidden_size};
  return {.pooling_modes = {PoolingMode::kLast},
          .layers = {DenseLayer{{weight}}},
          .storage = {difference}};
}

}  // namespace gnomon::encoder
