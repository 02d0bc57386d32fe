#include "encoder/architectures/bert_like.h"

#include "encoder/architectures/config_reader.h"
#include "encoder/relative_position_bias.h"

namespace gnomon::encoder {
namespace {

/// DistilBERT's configuration accepts BERT's names for three sizes, and those take precedence.
Json find_bert_setting(Json config, const BertConfigKeys& keys,
                       std::string_view BertConfigKeys::* key) {
  const Json alias = config[BertConfigKeys().*key];
  return alias ? alias : config[keys.*key];
}

size_t read_bert_hidden_size(Json config, const BertConfigKeys& keys) {
  return read_size(find_bert_setting(config, keys, &BertConfigKeys::hidden_size), 0);
}

LayerConfig read_bert_layer_config(Json config, const BertConfigKeys& keys) {
  const size_t hidden_size = read_bert_hidden_size(config, keys);
  const size_t head_count =
      read_size(find_bert_setting(config, keys, &BertConfigKeys::head_count), 0);
  if (hidden_size % head_count != 0) {
    config[keys.hidden_size].reject(fmt::format("is {}, but must be a positive multiple of {} = {}",
                                                hidden_size, keys.head_count, head_count));
  }
  LayerConfig layer =
      make_bert_layer_config(hidden_size, head_count, read_size(config[keys.intermediate_size], 0));
  layer.feed_forward.activation = read_hidden_activation(config[keys.activation], "gelu");
  return layer;
}

LayerWeights load_bert_layer(const WeightScope& scope, const BertLayerNames& names,
                             const LayerConfig& config, const NormConfig& norm) {
  const size_t size = config.attention.get_query_size();
  const size_t intermediate_size = config.feed_forward.intermediate_size;
  FusedWeights qkv_proj;
  for (const std::string_view name : names.qkv_proj)
    qkv_proj.push_back(scope.load_linear(name, size, size));
  return {config,
          {{.after_residual = scope.load_norm(names.attention_norm, norm, size)},
           qkv_proj,
           {scope.load_linear(names.out_proj, size, size)}},
          {{.after_residual = scope.load_norm(names.output_norm, norm, size)},
           {scope.load_linear(names.up_proj, intermediate_size, size)},
           {scope.load_linear(names.down_proj, size, intermediate_size)}}};
}

}  // namespace

void BertLikeArchitecture::check_config(Json config) const {
  read_hidden_activation(config[variant_.keys.activation], "gelu");
  require_setting(config["position_embedding_type"], R"("absolute")");
  for (const char* key : {"is_decoder", "is_causal"}) {
    if (config[key].boolean_or(false)) config[key].reject("is not supported");
  }
}

size_t BertLikeArchitecture::get_first_position(Json config) const {
  if (variant_.positions == BertVariant::Positions::kFromZero) return 0;
  const Json padding_id = config["pad_token_id"];
  const bool reads_config = variant_.positions == BertVariant::Positions::kAfterPaddingId;
  return 1 + (padding_id && reads_config ? padding_id.unsigned_integer(INT32_MAX / 2) : 1);
}

WeightScope BertLikeArchitecture::find_root(ModelWeights& weights) const {
  return WeightScope::find(weights, {variant_.tensor_prefix}, "embeddings.word_embeddings.weight");
}

OutputConfig BertLikeArchitecture::load_classifier(ModelWeights& weights, Json config) const {
  const auto& [dense, activation, out_proj] = variant_.classifier;
  const size_t size = read_bert_hidden_size(config, variant_.keys);
  const WeightScope root(weights, "");
  const DenseLayer label_layer{root.load_label_proj(out_proj, size, true)};
  // BERT's pooler belongs to the encoder, whose prefix an adapter's base model may lack.
  const WeightAndBias dense_weights =
      dense.starts_with(variant_.tensor_prefix)
          ? find_root(weights).load_linear(dense.substr(variant_.tensor_prefix.size()), size, size)
          : root.load_linear(dense, size, size);
  return {{PoolingMode::kFirst}, {DenseLayer{dense_weights, activation}, label_layer}};
}

Transformer BertLikeArchitecture::load_transformer(ModelWeights& weights, Json config) const {
  const BertConfigKeys& keys = variant_.keys;
  const LayerConfig layer_config = read_bert_layer_config(config, keys);
  const NormConfig norm{.epsilon = read_epsilon(config[keys.norm_epsilon], 1e-12)};
  const size_t size = layer_config.attention.get_query_size();
  const WeightScope root = find_root(weights);
  const WeightScope embeddings = root.get_child("embeddings");
  const Json position_count = config["max_position_embeddings"];
  Transformer model;
  model.hidden_size = size;
  model.token_embeddings =
      embeddings.load_matrix("word_embeddings", config["vocab_size"].unsigned_integer(), size);
  model.position_embeddings =
      embeddings.load_matrix("position_embeddings", position_count.unsigned_integer(), size);
  model.embedding_norm = embeddings.load_norm("LayerNorm", norm, size);
  if (variant_.has_token_types) {
    model.token_type_embeddings = embeddings.load_matrix(
        "token_type_embeddings", config["type_vocab_size"].unsigned_integer_or(2), size);
  }
  model.padding_id = static_cast<TokenId>(get_first_position(config)) - 1;
  if (model.get_first_position() >= model.position_embeddings.rows) {
    position_count.reject(fmt::format("is {}, but must exceed the first position id, {}",
                                      model.position_embeddings.rows, model.get_first_position()));
  }
  model.max_sequence_length = model.position_embeddings.rows - model.get_first_position();
  if (variant_.has_relative_position_bias) {
    model.relative_position_bias =
        root.load_matrix("encoder.relative_attention_bias", RelativePositionBias::kBucketCount,
                         layer_config.attention.head_count);
  }
  const size_t layer_count =
      find_bert_setting(config, keys, &BertConfigKeys::layer_count).unsigned_integer();
  for (size_t i = 0; i < layer_count; ++i) {
    model.layers.push_back(load_bert_layer(root.get_child(variant_.names.layers, i), variant_.names,
                                           layer_config, norm));
  }
  return model;
}

const Architecture& get_bert_architecture() {
  static const BertLikeArchitecture architecture(
      {.tensor_prefix = "bert.",
       .classifier = {"bert.pooler.dense", Activation::kTanh, "classifier"}});
  return architecture;
}

const Architecture& get_roberta_architecture() {
  static const BertLikeArchitecture architecture(
      {.tensor_prefix = "roberta.", .positions = BertVariant::Positions::kAfterPaddingId});
  return architecture;
}

const Architecture& get_distilbert_architecture() {
  static const BertLikeArchitecture architecture(
      {.tensor_prefix = "distilbert.",
       .has_token_types = false,
       .keys = {"dim", "n_heads", "hidden_dim", "n_layers", "activation", ""},
       .names = {.layers = "transformer.layer",
                 .qkv_proj = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
                 .out_proj = "attention.out_lin",
                 .attention_norm = "sa_layer_norm",
                 .up_proj = "ffn.lin1",
                 .down_proj = "ffn.lin2",
                 .output_norm = "output_layer_norm"},
       .classifier = {"pre_classifier", Activation::kRelu, "classifier"}});
  return architecture;
}

const Architecture& get_mpnet_architecture() {
  // MPNet's padding id is 1, whatever its config says.
  static const BertLikeArchitecture architecture(
      {.tensor_prefix = "mpnet.",
       .has_token_types = false,
       .positions = BertVariant::Positions::kAfterIdOne,
       .has_relative_position_bias = true,
       .names = {.qkv_proj = {"attention.attn.q", "attention.attn.k", "attention.attn.v"},
                 .out_proj = "attention.attn.o",
                 .attention_norm = "attention.LayerNorm"}});
  return architecture;
}

}  // namespace gnomon::encoder
