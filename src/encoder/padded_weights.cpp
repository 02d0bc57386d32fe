#include "encoder/padded_weights.h"

#include <algorithm>

namespace gnomon::encoder {

PaddedWeights pad_weights(const FusedWeights& layers) {
  const size_t input_size = get_padded_size(layers[0].weight.columns);
  size_t output_size = 0;
  for (const WeightAndBias& layer : layers) output_size += get_padded_size(layer.weight.rows);
  const auto read_row = [=](size_t row, float* weights) {
    auto layer = layers.begin();
    while (row >= get_padded_size(layer->weight.rows)) row -= get_padded_size(layer++->weight.rows);
    const auto& [weight, bias] = *layer;
    const bool is_padding = row >= weight.rows;
    std::fill(weights + (is_padding ? 0 : weight.columns), weights + input_size, 0.0F);
    float bias_value = 0;
    if (is_padding) return bias_value;
    weight.read_row(row, weights);
    if (bias.rows > 0)
      convert_to_f32(bias.data + row * get_element_size(bias.type), bias.type, {&bias_value, 1});
    return bias_value;
  };
  return {input_size, output_size, read_row};
}

}  // namespace gnomon::encoder
