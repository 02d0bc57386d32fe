#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "encoder/output_options.h"
#include "encoder/weights.h"
#include "gnomon/pooling.h"

namespace gnomon::encoder {

/// y = activation(weights(x)), plus x or residual_proj(x) if `has_residual`.
struct DenseLayer {
  WeightAndBias weights;
  Activation activation = Activation::kIdentity;
  bool has_residual = false;
  std::optional<WeightAndBias> residual_proj = {};
};

/// L2 normalization.
struct NormalizeLayer {};

using OutputLayer = std::variant<DenseLayer, NormWeights, NormalizeLayer>;

/// What follows the transformer, in order: pooling, `layers` and `options`.
struct OutputConfig {
  /// Their results are concatenated.
  std::vector<PoolingMode> pooling_modes;
  /// The Dense and LayerNorm modules of an embedding model, or a classifier.
  std::vector<OutputLayer> layers = {};
  OutputOptions options = {};
  /// Owns the tensors of `layers` that are not the transformer's.
  std::vector<std::shared_ptr<const void>> storage = {};

  /// The vector size after `layers`.
  size_t get_layer_output_size(size_t pooled_size) const {
    for (const OutputLayer& layer : layers) {
      if (const auto* dense = std::get_if<DenseLayer>(&layer))
        pooled_size = dense->weights.weight.rows;
    }
    return pooled_size;
  }
};

}  // namespace gnomon::encoder
