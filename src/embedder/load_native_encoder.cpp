#include "core/gpu.h"
#include "embedder/load_encoder.h"
#include "encoder/architectures/architecture.h"
#include "encoder/cpu/cpu_encoder.h"
#include "encoder/cuda/cuda_encoder.h"

namespace gnomon::embedder {
namespace {

PipelineConfig::LogitScore resolve_logit_score(const EncoderLoadContext& context) {
  if (context.config.logit_score->true_id) return *context.config.logit_score;
  const auto get_id = [&](std::string_view token) -> size_t {
    if (const auto id = context.tokenizer ? context.tokenizer->token_to_id(token) : std::nullopt)
      return *id;
    throw_error<FormatError>("model {} has no token {:?}, whose logit is needed for the score",
                             context.config.transformer.name(), token);
  };
  return {get_id("yes"), get_id("no")};
}

/// Sets `result`, or returns why the GPU cannot run `model`.
std::optional<std::string> try_make_cuda_encoder(const encoder::Transformer& model,
                                                 const EncoderLoadContext& context,
                                                 std::unique_ptr<encoder::Encoder>& result) {
  const ModelOptions& options = context.options;
  if (auto reason = encoder::get_cuda_unsupported_reason(model, options.precision)) return reason;
  if (auto reason = get_gpu_unavailable_reason(options.device.ordinal)) return reason;
  try {
    result = encoder::make_cuda_encoder(model, options.precision, options.device.ordinal,
                                        context.thread_count);
  } catch (const OutOfDeviceMemory& error) {
    if (options.device.kind == Device::Kind::kCuda || requires_gpu(options.precision)) throw;
    return error.what();
  }
  return std::nullopt;
}

}  // namespace

LoadedEncoder make_native_encoder(encoder::Transformer model, std::string reason,
                                  const EncoderLoadContext& context) {
  const ModelOptions& options = context.options;
  std::unique_ptr<encoder::Encoder> native_encoder;
  Device device = {Device::Kind::kCuda, options.device.ordinal};
  if (options.device.kind != Device::Kind::kCpu) {
    if (const auto gpu_error = try_make_cuda_encoder(model, context, native_encoder)) {
      if (options.device.kind == Device::Kind::kCuda)
        throw_error<InvalidArgument>("cannot use {}: {}", device.name(), *gpu_error);
      if (requires_gpu(options.precision))
        throw_error<InvalidArgument>("cannot use precision {} on a GPU: {}",
                                     name_of(options.precision), *gpu_error);
      reason += "; not on a GPU, because " + *gpu_error;
    }
  }
  if (!native_encoder) {
    device = {Device::Kind::kCpu};
    native_encoder =
        encoder::make_cpu_encoder(std::move(model), options.precision, context.thread_count);
  }
  const Precision precision = native_encoder->get_precision();
  return {std::move(native_encoder), {device, precision, Engine::kNative, std::move(reason)}};
}

LoadedEncoder load_safetensors_encoder(const std::shared_ptr<const Safetensors>& checkpoint,
                                       const EncoderLoadContext& context) {
  const PipelineConfig& config = context.config;
  const Json model_config = config.model_config.root();
  const encoder::Architecture& architecture = encoder::get_architecture(model_config);
  std::optional<encoder::LoraAdapter> adapter;
  if (config.adapter_config.root())
    adapter.emplace(config.adapter_config, config.transformer, architecture.get_tensor_prefix());
  const auto weights = std::make_shared<encoder::ModelWeights>(checkpoint, std::move(adapter));
  encoder::Transformer model = architecture.load_transformer(*weights, model_config);
  model.storage = weights;
  model.snapshots = checkpoint->get_snapshots();
  // Without a position table, the reference runs up to the model's own length setting.
  for (const TextKind kind : kTextKinds) {
    if (model.position_embeddings.rows > 0) break;
    model.max_sequence_length =
        std::max(model.max_sequence_length, config.max_lengths[kind].value_or(0));
  }
  std::optional<encoder::OutputConfig> classifier;
  if (config.logit_score) {
    const auto [true_id, false_id] = resolve_logit_score(context);
    classifier = encoder::load_logit_score(*weights, model, model_config, *true_id, false_id);
  } else if (config.has_classifier) {
    classifier = architecture.load_classifier(*weights, model_config);
  }
  weights->check_adapter_applied();
  LoadedEncoder loaded = make_native_encoder(
      std::move(model),
      fmt::format("{} is a native architecture", model_config["model_type"].string()), context);
  if (classifier && !config.logit_score && classifier->pooling_modes[0] == PoolingMode::kLast &&
      model_config["pad_token_id"])
    loaded.trailing_padding_id = model_config["pad_token_id"].unsigned_integer(INT32_MAX);
  loaded.classifier = std::move(classifier);
  loaded.adapter_settings = weights->describe_adapter();
  return loaded;
}

}  // namespace gnomon::embedder
