#include "embedder/load_encoder.h"

#include "encoder/architectures/architecture.h"

namespace gnomon::embedder {
namespace {

std::optional<std::filesystem::path> find_graph(const ModelFiles& files) {
  for (const char* name : {"onnx/model.onnx", "model.onnx"}) {
    if (files.find(name)) return name;
  }
  return std::nullopt;
}

/// If the model has no ONNX graph, throws an error that names `expected_files`.
LoadedEncoder load_default_graph(std::string_view expected_files,
                                 const EncoderLoadContext& context) {
  const ModelFiles& files = context.config.get_weight_files();
  if (const auto path = find_graph(files)) return load_graph_encoder(files, *path, context);
  files.throw_missing_file(expected_files);
}

}  // namespace

LoadedEncoder load_encoder(const ModelSource& source, const EncoderLoadContext& context) {
  const ModelFiles& files = context.config.get_weight_files();
  const Json model_config = context.config.model_config.root();
  files.set_thread_count(context.thread_count);
  if (!source.graph_path.empty())
    return load_graph_encoder(source.files, source.graph_path, context);
  if (context.options.engine == Engine::kOnnx) return load_default_graph("model.onnx", context);
  if (context.config.is_static) return load_static_encoder(context);
  if (!model_config) return load_default_graph("config.json or model.onnx", context);
  if (const auto reason = encoder::get_unsupported_reason(model_config)) {
    if (const auto path = find_graph(files)) return load_graph_encoder(files, *path, context);
    throw_error<FormatError>("{}; and the model has no ONNX export", *reason);
  }
  const auto checkpoint = encoder::load_checkpoint(files, model_config);
  return checkpoint ? load_safetensors_encoder(checkpoint, context)
                    : load_default_graph("model.safetensors or model.onnx", context);
}

LoadedEncoder wrap_fixed_precision_encoder(std::unique_ptr<const encoder::Encoder> encoder,
                                           Device device, Engine engine, std::string reason,
                                           const ModelOptions& options) {
  const Precision precision = encoder->get_precision();
  if (options.precision != Precision::kAuto && options.precision != precision) {
    throw_error<InvalidArgument>("precision is {}, but this model runs only in {}: {}",
                                 name_of(options.precision), name_of(precision), reason);
  }
  return {std::move(encoder), {device, precision, engine, std::move(reason)}};
}

}  // namespace gnomon::embedder
