#pragma once

#include "encoder/output_config.h"
#include "hub/model_files.h"

namespace gnomon::embedder {

/// From the import path of a PyTorch class, which must be inside the `torch` package.
encoder::Activation read_activation(Json path);

/// These append sentence-transformers' Dense or LayerNorm module to `output`.
void load_dense(const ModelFiles& files, size_t input_size, encoder::OutputConfig& output);
void load_layer_norm(const ModelFiles& files, size_t input_size, encoder::OutputConfig& output);

}  // namespace gnomon::embedder
