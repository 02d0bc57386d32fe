#pragma once

#include <vector>

#include "encoder/layer_config.h"
#include "formats/tensor.h"

/// Parameters in the type and layout of their file. An absent tensor has no rows.
namespace gnomon::encoder {

struct WeightAndBias {
  /// [output_size, input_size] for a linear layer, and [1, size] for a norm.
  Tensor weight;
  /// [1, output_size], or absent.
  Tensor bias = {};
};

/// Linear layers that read the same input, and run as one GEMM.
using FusedWeights = std::vector<WeightAndBias>;

struct NormWeights {
  NormConfig config;
  size_t size;
  /// The weight can be absent too.
  WeightAndBias parameters = {};
};

}  // namespace gnomon::encoder
