#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "gnomon/export.h"

namespace gnomon {

/// The inference engine that runs a model.
enum class Engine {
  kAuto,    ///< The native engine if it supports the model, and else ONNX Runtime.
  kNative,  ///< gnomon's kernels, with weights from safetensors or a recognized ONNX graph.
  kOnnx,    ///< ONNX Runtime.
};

/// Parses "auto", "native" or "onnx". Throws InvalidArgument otherwise.
GNOMON_API Engine parse_engine(std::string_view name);
GNOMON_API std::string_view name_of(Engine engine);

/// Options for a model's ONNX graph. Empty names are detected automatically.
struct GraphOptions {
  /// A path relative to the model directory, such as "onnx/model_quantized.onnx".
  std::string file = {};
  /// The names of the graph's inputs and output.
  std::string ids_input = {};
  std::string mask_input = {};
  std::string type_ids_input = {};
  std::string output = {};
  /// Texts per ONNX Runtime call. By default, batches are limited by token count. Ignored if the
  /// graph has a fixed batch size or quantizes activations dynamically.
  std::optional<size_t> batch_size = {};
  /// Batches texts of similar length together, to reduce padding. Output order is unaffected.
  bool sort_by_length = true;
};

}  // namespace gnomon
