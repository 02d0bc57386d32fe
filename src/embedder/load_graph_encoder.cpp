#include "embedder/load_encoder.h"
#include "encoder/architectures/architecture.h"
#include "encoder/onnx/onnx_encoder.h"
#include "encoder/onnx/recognize/recognize.h"
#include "encoder/onnx/session.h"
#include "tokenizer/pipeline.h"

namespace gnomon::embedder {
namespace {

using encoder::Signature;

void reject_weight_overrides(const PipelineConfig& config, const std::filesystem::path& path) {
  if (config.logit_score) {
    throw_error<FormatError>(
        "model {} is scored by LogitScore, which is not supported for the ONNX graph {}",
        config.transformer.name(), path.native());
  }
  if (config.adapter_config.root()) {
    throw_error<FormatError>(
        "model {} has adapter_config.json, but an adapter cannot be applied to the ONNX graph {}",
        config.transformer.name(), path.native());
  }
  if (const auto setting = config.settings.find_architecture_override()) {
    setting->reject(
        fmt::format("in config_kwargs cannot be applied to the ONNX graph {}", path.native()));
  }
}

LoadedEncoder make_onnx_runtime_encoder(std::shared_ptr<const encoder::GraphFile> file,
                                        Signature signature, const std::string& reason,
                                        const EncoderLoadContext& context) {
  const ModelOptions& options = context.options;
  const bool requires_gpu = options.device.kind == Device::Kind::kCuda;
  const bool prefers_gpu =
      options.device.kind == Device::Kind::kAuto && encoder::Session::has_cuda();
  const Device device =
      requires_gpu || prefers_gpu ? options.device.resolve() : Device{Device::Kind::kCpu};
  if (requires_gpu && !encoder::Session::has_cuda()) {
    throw_error<InvalidArgument>("cannot use {}: {}, and this ONNX Runtime has no CUDA provider",
                                 device.name(), reason);
  }
  const Json model_config = context.config.model_config.root();
  const encoder::Architecture* architecture = encoder::find_architecture(model_config);
  const encoder::OnnxSettings settings{
      options.graph, device, context.thread_count,
      architecture != nullptr ? architecture->get_first_position(model_config) : 0,
      context.tokenizer ? context.tokenizer->pipeline().get_pad_id() : 0};
  return wrap_fixed_precision_encoder(
      make_onnx_encoder(std::move(file), std::move(signature), settings), device, Engine::kOnnx,
      reason, options);
}

/// Prefers the native engine, if it recognizes the graph.
LoadedEncoder select_graph_engine(std::shared_ptr<const encoder::GraphFile> file,
                                  Signature signature, const std::filesystem::path& path,
                                  const EncoderLoadContext& context) {
  std::string reason = "ONNX Runtime was requested";
  if (context.options.engine != Engine::kOnnx) {
    auto result = encoder::recognize_transformer(file, signature);
    if (auto* model = std::get_if<encoder::Transformer>(&result)) {
      return make_native_encoder(std::move(*model),
                                 fmt::format("{} is a recognized encoder", path.native()), context);
    }
    reason = fmt::format("{} is not a recognized encoder: {}", path.native(),
                         std::get<std::string>(result));
    if (context.options.engine == Engine::kNative)
      throw_error<FormatError>("the native engine cannot run this model: {}", reason);
  }
  return make_onnx_runtime_encoder(std::move(file), std::move(signature), reason, context);
}

}  // namespace

LoadedEncoder load_graph_encoder(const ModelFiles& files, const std::filesystem::path& graph_path,
                                 const EncoderLoadContext& context) {
  using enum Signature::OutputPreference;
  const PipelineConfig& config = context.config;
  reject_weight_overrides(config, graph_path);
  auto file = std::make_shared<const encoder::GraphFile>(files, graph_path);
  Signature signature(*file, context.options.graph,
                      config.has_classifier                           ? kLogits
                      : config.has_modules || context.options.pooling ? kTokens
                                                                      : kSentenceOrTokens);
  LoadedEncoder loaded =
      select_graph_engine(std::move(file), std::move(signature), graph_path, context);
  loaded.is_from_graph = true;
  return loaded;
}

}  // namespace gnomon::embedder
