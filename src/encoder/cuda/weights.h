#pragma once

#include <optional>
#include <vector>

#include "encoder/cuda/weight_uploader.h"
#include "encoder/transformer.h"

namespace gnomon::encoder::gpu {

using DeviceLayer = Layer<DeviceLinear, DeviceNorm>;

QkvLayout get_qkv_layout(const AttentionConfig& config);

/// Whether the norms follow the residual adds, as in BERT. A model's layers are all of one kind.
inline bool is_post_norm(const Transformer& model) {
  return model.layers[0].attention.norms.after_residual.has_value();
}

/// A model's weights on the current device, in the layouts of gemm.h.
struct DeviceWeights {
  DeviceWeights(const Transformer& model, Precision linear_precision,
                const cuda::DeviceProperties& properties, size_t thread_count);

  Precision precision;
  /// A power of two that the residual stream is stored multiplied by, to keep it in f16's range.
  float residual_scale = 1;
  cuda::DeviceArray<char> token_table;
  cuda::DeviceArray<char> type_table;
  cuda::DeviceArray<char> position_table;
  /// [head_count, 2 * max_distance], with distance 0 at column `max_distance`. May be empty.
  cuda::DeviceArray<float> position_bias;
  size_t max_distance = 0;
  std::optional<DeviceNorm> embedding_norm;
  std::vector<DeviceLayer> layers;
  std::optional<DeviceNorm> final_norm;
  std::optional<DeviceLinear> final_proj;
  /// A second copy of the linear weights for `launch_fused_layer`; empty if that is unsupported.
  cuda::DeviceArray<char> packed_layers;
};

}  // namespace gnomon::encoder::gpu
