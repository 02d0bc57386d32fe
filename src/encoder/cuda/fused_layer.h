#pragma once

#include "encoder/cuda/gemm.h"

/// The fused layer kernel, for Hopper in f16.
namespace gnomon::encoder::gpu {

inline constexpr int kFusedHiddenSize = 384;
/// `row_count` must be a multiple of it.
inline constexpr int kFusedRowMultiple = 256;

struct FusedFeedForward {
  /// Padded.
  int intermediate_size;
  Activation activation;
  bool is_gated;
};

/// Device matrices in the layout of `GemmParams::weights`.
struct FusedLayerWeights {
  const void* qkv_proj;
  const void* out_proj;
  const void* up_proj;
  const void* down_proj;
};
size_t get_packed_layer_bytes(const FusedFeedForward& feed_forward);
/// Packs a layer's weights in the order and layout in which the kernel streams them.
void launch_weight_packing(const FusedFeedForward& feed_forward, const FusedLayerWeights& weights,
                           char* packed_weights, cudaStream_t stream);

/// All operations between two attention calls: one layer's out_proj and feed-forward block, each
/// followed by a layer norm without weights, and then the next layer's qkv_proj. Null biases are 0.
struct FusedLayerParams {
  /// [row_count, kFusedHiddenSize], updated in place. The kernel stores normalized rows.
  void* hidden_states;
  /// [row_count, 3, kFusedHiddenSize]. Its queries have been replaced by the attention's output.
  void* qkv;
  FusedFeedForward feed_forward;
  float epsilon;
  /// Set for a pre-norm model, whose residual is not normalized. [row_count] means and standard
  /// deviations of `hidden_states` before normalization.
  float2* moments = nullptr;

  /// False before the first attention, where only qkv_proj runs.
  bool has_attention_output = false;
  /// False after the first attention, where `hidden_states` is the embedding itself.
  bool is_input_normalized = false;
  /// For a post-norm model, the weights of the norms that give the residuals of the two blocks.
  const float* residual_weights[2] = {};
  /// Of out_proj and down_proj.
  const float* output_biases[2] = {};
  const float* up_proj_bias = nullptr;

  /// False after the last attention. Each row of `qkv` then starts with the layer's output in f32,
  /// before its last norm.
  bool has_qkv_proj = false;
  const float* qkv_proj_bias = nullptr;
  /// It must have no norms.
  HeadTransform heads = {};
};
/// `packed_weights` points into the concatenated packed layers; returns the pointer for the next
/// call. The kernel prefetches weights and biases before `wait_for_prior_grids`, so synchronize
/// after writing them.
const char* launch_fused_layer(const LaunchContext& context, const FusedLayerParams& params,
                               const char* packed_weights);

}  // namespace gnomon::encoder::gpu
