#include "encoder/architectures/rotary_bert.h"

namespace gnomon::encoder {
namespace {

WeightScope find_rotary_bert_root(ModelWeights& weights) {
  return WeightScope::find(weights, {"bert.", "nomic_bert.", "new.", "gte."},
                           "embeddings.word_embeddings.weight");
}

FusedWeights load_projections(const WeightScope& scope, std::span<const std::string_view> modules,
                              size_t part_count, size_t part_size, size_t input_size,
                              bool has_bias) {
  if (modules.size() == 1)
    return scope.load_fused_linear(modules[0], part_count, part_size, input_size, has_bias);
  FusedWeights parts;
  for (const std::string_view module : modules)
    parts.push_back(scope.load_linear(module, part_size, input_size, has_bias));
  return parts;
}

}  // namespace

Transformer RotaryBertArchitecture::load_transformer(ModelWeights& weights, Json json) const {
  const RotaryBertConfig config = read_config(json);
  const WeightScope root = find_rotary_bert_root(weights);
  const RotaryBertNames names =
      root.contains("layers.0.self_attn.q_proj.weight") ? RotaryBertNames() : config.names;
  const size_t size = config.hidden_size;
  const size_t query_size = config.layer.attention.get_query_size();
  const size_t intermediate_size = config.layer.feed_forward.intermediate_size;
  Transformer model;
  model.hidden_size = size;
  model.max_sequence_length = config.max_position_count;
  model.token_embeddings =
      root.load_matrix("embeddings.word_embeddings", config.vocabulary_size, size);
  if (config.token_type_count > 0) {
    model.token_type_embeddings =
        root.load_matrix("embeddings.token_type_embeddings", config.token_type_count, size);
  }
  model.embedding_norm = root.load_norm(names.embedding_norm, config.norm, size);
  for (size_t i = 0; i < config.layer_count; ++i) {
    const WeightScope scope = root.get_child(names.layers, i);
    const FusedWeights up_and_gate =
        load_projections(scope, names.up_and_gate_proj, 2, intermediate_size, size, false);
    model.layers.push_back(
        {config.layer,
         {{.after_residual = scope.load_norm(names.attention_norm, config.norm, size)},
          load_projections(scope, names.qkv_proj, 3, query_size, size, config.has_bias),
          {scope.load_linear(names.out_proj, size, query_size, config.has_bias)}},
         {{.after_residual = scope.load_norm(names.output_norm, config.norm, size)},
          {up_and_gate[1], up_and_gate[0]},
          {scope.load_linear(names.down_proj, size, intermediate_size, config.has_bias)}}});
  }
  return model;
}

OutputConfig RotaryBertArchitecture::load_classifier(ModelWeights& weights, Json json) const {
  const size_t size = read_config(json).hidden_size;
  return {{PoolingMode::kFirst},
          {DenseLayer{find_rotary_bert_root(weights).load_linear("pooler.dense", size, size),
                      Activation::kTanh},
           DenseLayer{WeightScope(weights, "").load_label_proj("classifier", size, true)}}};
}

}  // namespace gnomon::encoder
