#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "embedder/model_source.h"
#include "embedder/pipeline_config.h"
#include "encoder/encoder.h"
#include "encoder/transformer.h"
#include "gnomon/embedder.h"

namespace gnomon::embedder {

struct LoadedEncoder {
  std::shared_ptr<const encoder::Encoder> encoder;
  Runtime runtime;
  /// Whether the weights came from an ONNX file, on either engine.
  bool is_from_graph = false;
  /// The head of a cross-encoder, unless a graph runs it.
  std::optional<encoder::OutputConfig> classifier = {};
  /// A decoder's classifier reads the last token that does not have this id.
  std::optional<TokenId> trailing_padding_id = {};
  /// Set only for a static model, whose tokenizer.json or config.json has it.
  std::optional<size_t> max_length = {};
  /// Set only for a static model whose tokenizer.json decides it.
  std::optional<Side> truncation_side = {};
  /// The settings with which an adapter was merged. Empty without an adapter.
  std::string adapter_settings = {};
};

struct EncoderLoadContext {
  const PipelineConfig& config;
  const ModelOptions& options;
  const std::optional<Tokenizer>& tokenizer;
  size_t thread_count;
};

/// Selects the weight format and the engine, and calls one of the loaders below.
LoadedEncoder load_encoder(const ModelSource& source, const EncoderLoadContext& context);

LoadedEncoder load_safetensors_encoder(const std::shared_ptr<const Safetensors>& checkpoint,
                                       const EncoderLoadContext& context);
LoadedEncoder load_graph_encoder(const ModelFiles& files, const std::filesystem::path& graph_path,
                                 const EncoderLoadContext& context);
LoadedEncoder load_static_encoder(const EncoderLoadContext& context);

/// Selects the device for `model`. `reason` becomes `Runtime::reason`.
LoadedEncoder make_native_encoder(encoder::Transformer model, std::string reason,
                                  const EncoderLoadContext& context);
/// For an encoder with a fixed device and precision. Rejects any other `options.precision`.
LoadedEncoder wrap_fixed_precision_encoder(std::unique_ptr<const encoder::Encoder> encoder,
                                           Device device, Engine engine, std::string reason,
                                           const ModelOptions& options);

}  // namespace gnomon::embedder
