#pragma once

#include "encoder/cuda/micro_batch.h"

namespace gnomon::encoder::gpu {

/// Whether every layer has the shape and the norms that `launch_fused_layer` computes.
bool supports_fused_layers(const Transformer& model);
cuda::DeviceArray<char> pack_fused_layers(const std::vector<DeviceLayer>& layers);

/// Whether the fused layer kernel supports `batch`, and is faster for its row count.
bool should_use_fused_layers(const MicroBatch& batch);
/// Launches the forward pass with two kernels per layer. Returns the hidden states, in f32.
Rows launch_fused_forward_pass(const MicroBatch& batch);

}  // namespace gnomon::encoder::gpu
