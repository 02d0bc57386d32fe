#pragma once

#include "embedder/load_encoder.h"
#include "encoder/cpu/output_head.h"

namespace gnomon::embedder {

/// What follows the transformer: pooling, output layers, normalization and truncation.
struct Postprocessor {
  /// Applies the overrides in `options` to `pipeline`.
  Postprocessor(const PipelineConfig& pipeline, const LoadedEncoder& loaded,
                const ModelOptions& options);

  void disable_normalization();

  encoder::OutputConfig config;
  size_t pooled_size;
  /// What follows pooling. A GpuEncoder has `device_layers`, and any other has `host_head`.
  std::shared_ptr<const encoder::DeviceOutputLayers> device_layers;
  std::optional<encoder::cpu::OutputHead> host_head;
};

}  // namespace gnomon::embedder
