#include "embedder/postprocessor.h"

#include <algorithm>

namespace gnomon::embedder {
namespace {

size_t get_pooled_size(const encoder::Encoder& encoder, const encoder::OutputConfig& output) {
  return encoder.get_hidden_size() *
         (encoder.has_pooled_output() ? 1 : output.pooling_modes.size());
}

encoder::OutputConfig load_output_config(const PipelineConfig& pipeline,
                                         const LoadedEncoder& loaded, const ModelOptions& options) {
  const bool is_pooled = loaded.encoder->has_pooled_output();
  if (options.pooling && is_pooled)
    throw_error<InvalidArgument>("pooling is set, but this model's output is pooled already");
  encoder::OutputConfig output = loaded.classifier.value_or(encoder::OutputConfig{
      options.pooling ? std::vector{*options.pooling} : pipeline.pooling.modes});
  const size_t pooled_size = get_pooled_size(*loaded.encoder, output);
  pipeline.load_output_layers(pooled_size, is_pooled && loaded.is_from_graph, output);

  const size_t full_size = output.get_layer_output_size(pooled_size);
  const size_t dimension =
      options.dimensions.value_or(std::min(pipeline.truncate_dim.value_or(full_size), full_size));
  if (dimension == 0 || dimension > full_size) {
    throw_error<InvalidArgument>("dimensions is {}, but must be from 1 to {} for this model",
                                 dimension, full_size);
  }
  const bool is_bare_graph =
      loaded.is_from_graph && !pipeline.has_modules && !pipeline.has_classifier;
  const bool normalize = options.normalize.value_or(pipeline.has_final_normalize || is_bare_graph);
  // As in sentence-transformers, the model's own truncate_dim is not followed by normalization.
  const bool is_overridden = options.dimensions || options.normalize;
  output.options = {normalize, dimension, normalize && dimension < full_size && is_overridden};
  return output;
}

}  // namespace

Postprocessor::Postprocessor(const PipelineConfig& pipeline, const LoadedEncoder& loaded,
                             const ModelOptions& options)
    : config(load_output_config(pipeline, loaded, options)),
      pooled_size(get_pooled_size(*loaded.encoder, config)) {
  if (const auto* gpu_encoder = dynamic_cast<const encoder::GpuEncoder*>(loaded.encoder.get())) {
    device_layers = gpu_encoder->upload_output_layers(config);
  } else {
    host_head.emplace(config, pooled_size);
  }
}

void Postprocessor::disable_normalization() {
  config.options.normalize = config.options.normalize_truncated = false;
  if (host_head) host_head->set_options(config.options);
}

}  // namespace gnomon::embedder
