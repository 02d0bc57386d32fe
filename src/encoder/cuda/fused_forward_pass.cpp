#include "encoder/cuda/fused_forward_pass.h"

#include <algorithm>

#include "encoder/cuda/fused_layer.h"
#include "encoder/cuda/gemm_forward_pass.h"

namespace gnomon::encoder::gpu {
namespace {

FusedFeedForward get_fused_feed_forward(const FeedForwardConfig& config) {
  return {pad_column_count(config.intermediate_size), config.activation, config.is_gated};
}

/// Collects the operations between two attention calls into the params of one launch.
class FusedForwardPass {
 public:
  explicit FusedForwardPass(const MicroBatch& batch)
      : batch_(batch),
        last_norm_(is_post_norm(batch.model)
                       ? *batch.weights.layers.back().feed_forward.norms.after_residual
                       : *batch.weights.final_norm),
        params_{batch.residual.values, batch.get_projection_rows(0).values,
                get_fused_feed_forward(batch.model.layers[0].config.feed_forward),
                last_norm_.epsilon, is_post_norm(batch.model) ? nullptr : batch.partial_sums[0]},
        packed_weights_(batch.weights.packed_layers.data()) {}

  Rows get_output() const { return batch_.get_projection_rows(3 * kFusedHiddenSize / 2); }

  void apply_embeddings() { launch_embeddings(batch_, batch_.residual, 1, nullptr); }

  void apply_attention(const AttentionConfig& config,
                       const AttentionBlock<DeviceLinear, DeviceNorm>& block) {
    params_.has_qkv_proj = true;
    params_.qkv_proj_bias = block.qkv_proj.bias.data();
    params_.heads = batch_.get_head_transform(layer_index_++);
    launch_pending();
    launch_attention(batch_.context, batch_.get_attention_params(config));
    params_.is_input_normalized = params_.has_attention_output;
    params_.has_attention_output = true;
    params_.output_biases[0] = block.out_proj.bias.data();
    params_.residual_weights[0] = deferred_weight_;
    params_.residual_weights[1] = get_deferred_weight(block.norms);
  }

  void apply_feed_forward(const FeedForwardConfig& /*config*/,
                          const FeedForwardBlock<DeviceLinear, DeviceNorm>& block) {
    params_.up_proj_bias = block.up_proj.bias.data();
    params_.output_biases[1] = block.down_proj.bias.data();
    deferred_weight_ = get_deferred_weight(block.norms);
  }

  void apply_final_layers() {
    params_.has_qkv_proj = false;
    launch_pending();
    LaunchContext context = batch_.context;
    context.precision = Precision::kF32;
    launch_row_update(context, get_output(),
                      {kFusedHiddenSize, get_output(), last_norm_.get_params()});
  }

 private:
  static const float* get_deferred_weight(const BlockNorms<DeviceNorm>& norms) {
    return norms.after_residual ? norms.after_residual->weight.data() : nullptr;
  }
  void launch_pending() {
    packed_weights_ = launch_fused_layer(batch_.context, params_, packed_weights_);
  }

  const MicroBatch& batch_;
  const DeviceNorm& last_norm_;
  FusedLayerParams params_;
  const char* packed_weights_;
  size_t layer_index_ = 0;
  const float* deferred_weight_ = nullptr;
};

}  // namespace

bool supports_fused_layers(const Transformer& model) {
  const bool is_post = is_post_norm(model);
  const auto& last_norm =
      is_post ? model.layers.back().feed_forward.norms.after_residual : model.final_norm;
  const auto has_last_config = [&](const std::optional<NormWeights>& norm) {
    return norm && norm->config == last_norm->config;
  };
  const auto are_norms_supported = [&](const BlockNorms<NormWeights>& norms, bool is_first) {
    if (norms.after_branch) return false;
    if (is_post) return has_last_config(norms.after_residual);
    return is_first ? !norms.before_branch : has_last_config(norms.before_branch);
  };
  const auto is_layer_supported = [&](const LayerWeights& layer) {
    const auto& attention = layer.attention;
    const QkvLayout layout = get_qkv_layout(layer.config.attention);
    return layout.key_offset == kFusedHiddenSize && layout.value_offset == 2 * kFusedHiddenSize &&
           !attention.query_norm && !attention.key_norm && !attention.value_norm &&
           !layer.per_layer_input &&
           layer.config.feed_forward == model.layers[0].config.feed_forward &&
           are_norms_supported(attention.norms, &layer == model.layers.data()) &&
           are_norms_supported(layer.feed_forward.norms, false);
  };
  return model.hidden_size == kFusedHiddenSize && !model.final_proj && last_norm &&
         last_norm->config.type == NormConfig::Type::kLayerNorm &&
         std::ranges::all_of(model.layers, is_layer_supported);
}

cuda::DeviceArray<char> pack_fused_layers(const std::vector<DeviceLayer>& layers) {
  const FusedFeedForward feed_forward = get_fused_feed_forward(layers[0].config.feed_forward);
  const size_t layer_bytes = get_packed_layer_bytes(feed_forward);
  cuda::DeviceArray<char> array(layer_bytes * layers.size());
  const cuda::Stream stream;
  for (size_t i = 0; const DeviceLayer& layer : layers) {
    launch_weight_packing(
        feed_forward,
        {layer.attention.qkv_proj.weights.data(), layer.attention.out_proj.weights.data(),
         layer.feed_forward.up_proj.weights.data(), layer.feed_forward.down_proj.weights.data()},
        array.data() + layer_bytes * i++, stream);
  }
  stream.synchronize();
  return array;
}

bool should_use_fused_layers(const MicroBatch& batch) {
  // A wave of blocks takes the same time however few multiprocessors it occupies.
  constexpr double kMinOccupancy = 0.7;
  const size_t wave_row_count =
      size_t{kFusedRowMultiple} / 2 * batch.context.properties.multiprocessor_count;
  const int row_count = batch.context.row_count;
  return batch.weights.packed_layers.data() != nullptr && row_count % kFusedRowMultiple == 0 &&
         row_count >= kMinOccupancy * static_cast<double>(round_up(row_count, wave_row_count));
}

Rows launch_fused_forward_pass(const MicroBatch& batch) {
  FusedForwardPass pass(batch);
  run_forward_pass(pass, batch.weights.layers);
  return pass.get_output();
}

}  // namespace gnomon::encoder::gpu
