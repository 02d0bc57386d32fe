#pragma once

#include <memory>

#include "encoder/encoder.h"
#include "encoder/onnx/signature.h"
#include "gnomon/device.h"

namespace gnomon::encoder {

struct OnnxSettings {
  GraphOptions graph;
  Device device;
  size_t thread_count;
  /// The first value of the position_ids input, if the graph has one.
  size_t first_position;
  /// Affects results only if the graph has a fixed sequence length and no attention mask.
  TokenId padding_id;
};

/// Creates an Encoder that runs `file` on ONNX Runtime.
std::unique_ptr<Encoder> make_onnx_encoder(std::shared_ptr<const GraphFile> file,
                                           Signature signature, OnnxSettings settings);

}  // namespace gnomon::encoder
