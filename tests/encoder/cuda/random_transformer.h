#pragma once

#include <deque>

#include "encoder/kernel_inputs.h"
#include "encoder/transformer.h"

namespace gnomon::encoder::test {

/// Where a model has its norms. kGemma has them before and after each branch.
enum class ModelFamily { kBert, kModernBert, kQwen, kGemma, kGemmaWithPerLayerInputs };

struct ModelShape {
  ModelFamily family;
  size_t hidden_size;
  size_t head_count;
  size_t kv_head_count;
  size_t head_dim;
  size_t intermediate_size;
  /// Of the odd layers.
  size_t window = kNoLimit;
  size_t layer_count = 3;
};

/// A transformer with random weights, whose activations are of order 1.
class RandomTransformer {
 public:
  static constexpr size_t kVocabularySize = 100;

  explicit RandomTransformer(const ModelShape& shape);

  WeightAndBias make_linear(size_t output_size, size_t input_size, float gain = 1);
  NormWeights make_norm(size_t size, float gain = 1);

  Transformer model;

 private:
  Tensor make_tensor(size_t row_count, size_t column_count, float standard_deviation,
                     float mean = 0);
  BlockNorms<NormWeights> make_block_norms();
  LayerWeights make_layer(size_t index);

  ModelShape shape_;
  std::deque<Floats> storage_;
};

}  // namespace gnomon::encoder::test
