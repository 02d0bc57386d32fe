#include "encoder/cuda/gemm.h"

namespace gnomon::encoder::gpu {
namespace {

/// Returns the tile height, in blocks of 64 rows, with which the last tile finishes first.
int select_block_count(const LaunchContext& context, const GemmParams& params) {
  // A tile of half the height loads nearly as many bytes.
  constexpr double kHalfTileCost = 0.65;
  const auto count_waves = [&](size_t tile_row_count) {
    const size_t tile_count =
        ceil_div(context.row_count, tile_row_count) * params.output_size / kColumnMultiple;
    return static_cast<double>(ceil_div(tile_count, context.properties.multiprocessor_count));
  };
  return kHalfTileCost * count_waves(64) < count_waves(128) ? 1 : 2;
}

}  // namespace

int launch_gemm(const LaunchContext& context, GemmParams params) {
  // Each 16 rows of the split-K kernel read all the weights from the L2 cache.
  constexpr size_t kMaxSplitKProduct = size_t{96} << 10;
  const bool splits_k = !context.always_uses_bulk_kernels() &&
                        (size_t{1} * context.row_count * params.output_size <= kMaxSplitKProduct ||
                         context.row_count <= 16);

  const HeadTransform heads = params.heads;
  const bool fuses_heads =
      !heads.has_norms() || (!splits_k && heads.layout.head_dim == kColumnMultiple);
  if (!fuses_heads) params.heads = {};
  if (splits_k) {
    launch_split_k_gemm(context, params);
  } else if (context.precision == Precision::kF32) {
    launch_tiled_gemm(context, params, 1);
  } else if (context.properties.compute_capability_major == 9) {
    launch_hopper_gemm(context, params, select_block_count(context, params));
  } else {
    launch_tiled_gemm(context, params, select_block_count(context, params));
  }
  if (!fuses_heads) {
    launch_head_transform(
        context, heads, params.output,
        heads.norm_weights[2] != nullptr ? params.output_size : heads.layout.value_offset);
  }
  return params.output_size / (splits_k ? kMinTileColumnCount : kColumnMultiple);
}

}  // namespace gnomon::encoder::gpu
