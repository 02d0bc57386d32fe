#pragma once

#include "encoder/cuda/fused_layer.h"

/// The layout of packed weights, which `launch_weight_packing` writes and the fused layer reads.
namespace gnomon::encoder::gpu {

/// A k-tile is kTileK input features of a block of rows, in the 128-byte swizzle.
inline constexpr int kTileK = 64;
inline constexpr int kTileRowBytes = 2 * kTileK;
inline constexpr int kKTileCount = kFusedHiddenSize / kTileK;
/// Output features per wgmma. up_proj instead uses kTileK.
inline constexpr int kTileN = kFusedHiddenSize / 2;
inline constexpr int kWeightStageBytes = kTileN * kTileRowBytes;

// A packed layer is a sequence of stages: qkv_proj, out_proj, and then steps of the feed-forward
// block. A step is 64 rows of up_proj in two stages, and down_proj's columns for their features.
inline constexpr int kQkvProjStageCount = 6 * kKTileCount;
inline constexpr int kOutProjStageCount = 2 * kKTileCount;
GNOMON_HOST_DEVICE constexpr int count_step_features(bool is_gated) {
  return is_gated ? kTileK / 2 : kTileK;
}
GNOMON_HOST_DEVICE constexpr int count_step_stages(bool is_gated) { return is_gated ? 3 : 4; }
constexpr int count_post_attention_stages(const FusedFeedForward& feed_forward) {
  return kOutProjStageCount + count_step_stages(feed_forward.is_gated) *
                                  feed_forward.intermediate_size /
                                  count_step_features(feed_forward.is_gated);
}

/// up_proj's accumulators become down_proj's operand in registers, so its rows are not permuted.
/// If it is gated, every 32 gates are followed by their other factors. Returns the product column,
/// as `GemmParams` orders them, of packed row `row`.
GNOMON_HOST_DEVICE constexpr int get_up_proj_column(int row, bool is_gated) {
  return is_gated ? get_gate_column(row / 64 * 32 + row % 32) + row / 32 % 2 * 4 : row;
}

}  // namespace gnomon::encoder::gpu
