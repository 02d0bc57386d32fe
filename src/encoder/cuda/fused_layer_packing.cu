// Packs weights for the fused layer kernel, once at load time, so that each pipeline stage is one
// contiguous copy.

#include "encoder/cuda/fused_layer_layout.h"
#include "encoder/cuda/types.cuh"

namespace gnomon::encoder::gpu {
namespace {

/// kAttention is qkv_proj or out_proj, whose stages are consecutive.
enum class ProjectionKind { kAttention, kUp, kDown };

/// Repacks `weight`, [out_features, in_features], as stages of swizzled 128-byte rows, 16 bytes per
/// thread. Bound by memory bandwidth.
__global__ void weight_packing_kernel(const uint4* weight, int in_features, ProjectionKind kind,
                                      bool is_gated, char* stages) {
  cuda::wait_for_prior_grids();
  constexpr int kVectorsPerStage = kWeightStageBytes / sizeof(uint4);
  const int i = cuda::get_global_warp_index() * kWarpSize + get_lane();
  const int stage_row = i % kVectorsPerStage / 8;
  const int row_vector = i % 8 ^ stage_row % 8;
  // The stage's index within this matrix, and then after interleaving up_proj and down_proj.
  const int matrix_stage = i / kVectorsPerStage;
  const int step_stage_count = count_step_stages(is_gated);
  int stage = matrix_stage;
  int source_row = matrix_stage / kKTileCount * kTileN + stage_row;
  int source_vector = matrix_stage % kKTileCount * 8 + row_vector;
  if (kind == ProjectionKind::kUp) {
    // A stage is three k-tiles of kTileK rows.
    stage = matrix_stage / 2 * step_stage_count + matrix_stage % 2;
    source_row = permute_weight_row(
        get_up_proj_column(matrix_stage / 2 * kTileK + stage_row % kTileK, is_gated));
    source_vector = (matrix_stage % 2 * 3 + stage_row / kTileK) * 8 + row_vector;
  } else if (kind == ProjectionKind::kDown) {
    // A step has its features for the first n-tile, and then for the second.
    const int step = matrix_stage / (step_stage_count - 2);
    const int step_vector = matrix_stage % (step_stage_count - 2) * 8 + row_vector;
    const int feature_vector_count = count_step_features(is_gated) / 8;
    stage = matrix_stage + 2 * (step + 1);
    source_row = step_vector / feature_vector_count * kTileN + stage_row;
    source_vector = step * feature_vector_count + step_vector % feature_vector_count;
  }
  reinterpret_cast<uint4*>(stages)[stage * kVectorsPerStage + i % kVectorsPerStage] =
      weight[source_row * (in_features / 8) + source_vector];
}

}  // namespace

size_t get_packed_layer_bytes(const FusedFeedForward& feed_forward) {
  return size_t{kWeightStageBytes} *
         (kQkvProjStageCount + count_post_attention_stages(feed_forward));
}

void launch_weight_packing(const FusedFeedForward& feed_forward, const FusedLayerWeights& weights,
                           char* packed_weights, cudaStream_t stream) {
  const auto pack_matrix = [&](const void* weight, int in_features, int out_features,
                               ProjectionKind kind, int first_stage) {
    cuda::launch_kernel(
        weight_packing_kernel,
        cuda::make_warp_per_item_config(in_features * out_features / 8 / kWarpSize, stream),
        static_cast<const uint4*>(weight), in_features, kind, feed_forward.is_gated,
        packed_weights + first_stage * kWeightStageBytes);
  };
  pack_matrix(weights.qkv_proj, kFusedHiddenSize, 3 * kFusedHiddenSize, ProjectionKind::kAttention,
              0);
  pack_matrix(weights.out_proj, kFusedHiddenSize, kFusedHiddenSize, ProjectionKind::kAttention,
              kQkvProjStageCount);
  pack_matrix(weights.up_proj, kFusedHiddenSize,
              feed_forward.intermediate_size * (feed_forward.is_gated ? 2 : 1), ProjectionKind::kUp,
              kQkvProjStageCount + kOutProjStageCount);
  pack_matrix(weights.down_proj, feed_forward.intermediate_size, kFusedHiddenSize,
              ProjectionKind::kDown, kQkvProjStageCount + kOutProjStageCount);
}

}  // namespace gnomon::encoder::gpu
