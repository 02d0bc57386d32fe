#include "encoder/cuda/random_transformer.h"

#include <cmath>

#include "encoder/cuda/device_inputs.h"

namespace gnomon::encoder::test {

RandomTransformer::RandomTransformer(const ModelShape& shape) : shape_(shape) {
  const size_t size = shape.hidden_size;
  const bool is_bert = shape.family == ModelFamily::kBert;
  model.hidden_size = size;
  model.max_sequence_length = is_bert ? 1024 : 8192;
  model.token_embeddings = make_tensor(kVocabularySize, size, 1, 0.25F);
  if (is_bert) model.position_embeddings = make_tensor(model.max_sequence_length, size, 1);
  if (shape.family <= ModelFamily::kModernBert) model.embedding_norm = make_norm(size);
  if (shape.family >= ModelFamily::kGemma) model.embedding_scale = 1.5F;
  for (size_t i = 0; i < shape.layer_count; ++i) model.layers.push_back(make_layer(i));
  if (shape.family == ModelFamily::kModernBert) model.layers[0].attention.norms = {};
  if (!is_bert) model.final_norm = make_norm(size);
  if (shape.family == ModelFamily::kGemmaWithPerLayerInputs)
    model.final_proj = make_linear(size + 20, size);
}

Tensor RandomTransformer::make_tensor(size_t row_count, size_t column_count,
                                      float standard_deviation, float mean) {
  const auto seed = static_cast<unsigned>(storage_.size());
  Floats& values =
      storage_.emplace_back(make_random_values(row_count * column_count, seed, standard_deviation));
  for (float& value : values) value += mean;
  return view_as_tensor(values, column_count);
}

WeightAndBias RandomTransformer::make_linear(size_t output_size, size_t input_size, float gain) {
  return {make_tensor(output_size, input_size, gain / std::sqrt(static_cast<float>(input_size))),
          shape_.family <= ModelFamily::kModernBert ? make_tensor(1, output_size, 0.3F) : Tensor()};
}

NormWeights RandomTransformer::make_norm(size_t size, float gain) {
  const bool is_layer_norm = shape_.family <= ModelFamily::kModernBert;
  return {{is_layer_norm ? NormConfig::Type::kLayerNorm : NormConfig::Type::kRmsNorm, 0.01F},
          size,
          {make_tensor(1, size, 0.3F * gain, gain),
           is_layer_norm ? make_tensor(1, size, 0.3F) : Tensor()}};
}

BlockNorms<NormWeights> RandomTransformer::make_block_norms() {
  BlockNorms<NormWeights> norms;
  (shape_.family == ModelFamily::kBert ? norms.after_residual : norms.before_branch) =
      make_norm(shape_.hidden_size);
  if (shape_.family >= ModelFamily::kGemma) norms.after_branch = make_norm(shape_.hidden_size);
  return norms;
}

LayerWeights RandomTransformer::make_layer(size_t index) {
  const auto& [family, size, head_count, kv_head_count, head_dim, intermediate_size, window,
               layer_count] = shape_;
  const bool is_bert = family == ModelFamily::kBert;
  AttentionConfig attention{head_count,
                            kv_head_count,
                            head_dim,
                            1 / std::sqrt(static_cast<float>(head_dim)),
                            index % 2 == 1 ? window : kNoLimit,
                            family == ModelFamily::kQwen};
  if (!is_bert)
    attention.rope = {
        compute_inverse_frequencies(1000.0 * static_cast<double>(index + 1), head_dim), 1.1F};
  LayerWeights layer{
      {attention,
       {intermediate_size,
        family == ModelFamily::kQwen ? encoder::Activation::kSilu : encoder::Activation::kGeluTanh,
        !is_bert}},
      {make_block_norms(),
       {make_linear(attention.get_query_size(), size), make_linear(attention.get_key_size(), size),
        make_linear(attention.get_key_size(), size)},
       {make_linear(size, attention.get_query_size())}},
      {make_block_norms(),
       {make_linear(intermediate_size, size)},
       {make_linear(size, intermediate_size)}}};
  if (!is_bert) layer.feed_forward.up_proj.push_back(make_linear(intermediate_size, size));
  if (family >= ModelFamily::kQwen) {
    layer.attention.query_norm = make_norm(head_dim);
    layer.attention.key_norm = make_norm(head_dim);
  }
  if (family == ModelFamily::kGemmaWithPerLayerInputs) {
    constexpr size_t kInputSize = 140;
    layer.attention.value_norm = {layer.attention.key_norm->config, head_dim};
    layer.per_layer_input = {{.after_branch = make_norm(size)},
                             {make_linear(kInputSize, size)},
                             make_norm(kInputSize),
                             {make_linear(kInputSize, size)},
                             {make_linear(size, kInputSize)}};
    layer.config.output_scale = 0.75F;
  }
  return layer;
}

}  // namespace gnomon::encoder::test
