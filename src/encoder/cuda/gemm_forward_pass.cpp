#include "encoder/cuda/gemm_forward_pass.h"

#include "encoder/cuda/quantize.h"

namespace gnomon::encoder::gpu {
namespace {

class GemmForwardPass {
 public:
  explicit GemmForwardPass(const MicroBatch& batch)
      : batch_(batch), residual_scale_(batch.weights.residual_scale) {}

  Rows get_output() const {
    return batch_.get_projection_rows(pad_column_count(batch_.model.get_output_size()));
  }

  void apply_embeddings() {
    launch_embeddings(batch_, batch_.residual, residual_scale_, swap_partial_sums());
    if (batch_.embeddings.values != nullptr)
      launch_embeddings(batch_, batch_.embeddings, 1, nullptr);
  }

  void apply_attention(const AttentionConfig& config,
                       const AttentionBlock<DeviceLinear, DeviceNorm>& block) {
    AttentionParams attention = batch_.get_attention_params(config);
    attention.quantized_output = batch_.get_quantized_rows(block.out_proj.input_size);
    GemmParams params = get_input_params(block.qkv_proj, block.norms.before_branch, attention.qkv);
    params.heads = batch_.get_head_transform(layer_index_++);
    launch_gemm(batch_.context, params);
    launch_attention(batch_.context, attention);
    add_branch(block.out_proj, block.norms, attention.qkv, 1);
  }

  void apply_feed_forward(const FeedForwardConfig& config,
                          const FeedForwardBlock<DeviceLinear, DeviceNorm>& block) {
    const Rows intermediate = batch_.get_projection_rows(block.down_proj.input_size);
    GemmParams params = get_input_params(block.up_proj, block.norms.before_branch, intermediate);
    params.epilogue = config.is_gated ? Epilogue::kGated : Epilogue::kActivation;
    params.activation = config.activation;
    params.output_scale = block.up_proj.output_scale;
    params.quantized_output = batch_.get_quantized_rows(intermediate.stride);
    launch_gemm(batch_.context, params);
    add_branch(block.down_proj, block.norms, intermediate, 1 / params.output_scale);
  }

  void apply_per_layer_input(const LayerConfig& config,
                             const PerLayerInputBlock<DeviceLinear, DeviceNorm>& block) {
    const Rows gates = batch_.get_projection_rows(block.gate_proj.output_size);
    GemmParams params = get_input_params(block.gate_proj, block.norms.before_branch, gates);
    params.epilogue = Epilogue::kActivation;
    params.activation = config.feed_forward.activation;
    params.output_scale = residual_scale_;
    launch_gemm(batch_.context, params);
    const Rows inputs = batch_.get_branch_rows(gates.stride);
    launch_gemm(batch_.context, block.embedding_proj.get_params(batch_.embeddings, inputs));
    launch_row_update(batch_.context, inputs,
                      {block.embedding_norm.size, gates, block.embedding_norm.get_params(),
                       RowUpdate::Mode::kMultiply});
    if (const QuantizedRows rows = batch_.get_quantized_rows(gates.stride); rows.values != nullptr)
      launch_quantization(batch_.context, gates, rows);
    add_branch(block.out_proj, block.norms, gates, 1 / residual_scale_, config.output_scale);
  }

  void apply_final_layers() {
    const DeviceWeights& weights = batch_.weights;
    const DeviceNorm* norm = weights.final_norm ? &*weights.final_norm : deferred_norm_;
    RowUpdate update{.size = static_cast<int>(batch_.model.get_output_size()),
                     .target = get_output(),
                     .is_target_f32 = true};
    Rows source = batch_.residual;
    if (weights.final_proj) {
      source = batch_.get_branch_rows(weights.final_proj->output_size);
      launch_gemm(batch_.context,
                  get_input_params(*weights.final_proj, weights.final_norm, source));
    } else {
      if (norm != nullptr) update.norm = norm->get_params();
      update.source_scale = 1 / residual_scale_;
    }
    launch_row_update(batch_.context, source, update);
  }

 private:
  int get_hidden_size() const { return static_cast<int>(batch_.model.hidden_size); }

  /// Returns the buffer for the next writer of the residual stream.
  float2* swap_partial_sums() {
    sums_index_ ^= 1;
    partial_count_ = 1;
    return batch_.partial_sums[sums_index_];
  }

  /// Normalizing with the result also removes `residual_scale_`.
  RowStatistics get_statistics(const DeviceNorm& norm) const {
    return {batch_.partial_sums[sums_index_], partial_count_, 1 / static_cast<float>(norm.size),
            norm.epsilon * residual_scale_ * residual_scale_,
            norm.type == NormParams::Type::kLayerNorm};
  }

  /// For a GEMM that reads the residual stream through `norm`.
  GemmParams get_input_params(const DeviceLinear& linear, const std::optional<DeviceNorm>& norm,
                              Rows output) const {
    GemmParams params = linear.get_params(batch_.residual, output);
    params.quantized_input = batch_.quantized_residual;
    if (const DeviceNorm* input_norm = norm ? &*norm : deferred_norm_) {
      params.norm = get_statistics(*input_norm);
    } else {
      params.input_scale = 1 / residual_scale_;
    }
    return params;
  }

  /// Adds linear(input_scale * input) to the residual stream. `layer_scale` then multiplies it, and
  /// requires an `after_branch` norm.
  void add_branch(const DeviceLinear& linear, const BlockNorms<DeviceNorm>& norms, Rows input,
                  float input_scale, float layer_scale = 1) {
    GemmParams params = linear.get_params(input, batch_.residual);
    params.input_scale = input_scale;
    params.quantized_input = batch_.get_quantized_rows(linear.input_size);
    if (norms.after_branch) {
      params.output = batch_.get_branch_rows(linear.output_size);
      params.output_scale = linear.output_scale;
      launch_gemm(batch_.context, params);
      launch_row_update(batch_.context, params.output,
                        {get_hidden_size(), batch_.residual, norms.after_branch->get_params(),
                         RowUpdate::Mode::kAdd, 1 / linear.output_scale, 1 / residual_scale_,
                         residual_scale_ * layer_scale, swap_partial_sums(),
                         /*is_target_f32=*/false, batch_.quantized_residual});
      return;
    }
    params.epilogue = Epilogue::kResidual;
    params.output_scale = residual_scale_;
    params.quantized_output = batch_.quantized_residual;
    if (deferred_norm_ != nullptr) {
      params.norm = get_statistics(*deferred_norm_);
      params.residual_weight = deferred_norm_->weight.data();
    } else {
      params.residual_scale = 1 / residual_scale_;
    }
    params.output_sums = swap_partial_sums();
    partial_count_ = launch_gemm(batch_.context, params);
    deferred_norm_ = norms.after_residual ? &*norms.after_residual : nullptr;
  }

  const MicroBatch& batch_;
  float residual_scale_;
  size_t layer_index_ = 0;
  size_t sums_index_ = 0;
  int partial_count_ = 0;
  /// The previous block's `after_residual` norm, which the stored residual stream lacks.
  const DeviceNorm* deferred_norm_ = nullptr;
};

}  // namespace

void launch_embeddings(const MicroBatch& batch, Rows output, float scale, float2* sums) {
  const DeviceWeights& weights = batch.weights;
  launch_embedding_lookup(
      batch.context, batch.tokens,
      {weights.token_table.data(), weights.type_table.data(), weights.position_table.data(),
       batch.model.embedding_scale},
      {.size = static_cast<int>(batch.model.hidden_size),
       .target = output,
       .norm = weights.embedding_norm ? weights.embedding_norm->get_params() : NormParams(),
       .output_scale = scale,
       .sums = sums,
       .quantized_target =
           output.values == batch.residual.values ? batch.quantized_residual : QuantizedRows()});
}

Rows launch_gemm_forward_pass(const MicroBatch& batch) {
  GemmForwardPass pass(batch);
  run_forward_pass(pass, batch.weights.layers);
  return pass.get_output();
}

}  // namespace gnomon::encoder::gpu
