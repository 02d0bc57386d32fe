#pragma once

#include "encoder/cuda/attention.h"
#include "encoder/output_options.h"
#include "gnomon/pooling.h"

namespace gnomon::encoder::gpu {

inline constexpr int kMaxPoolingModeCount = 12;

/// Both matrices are in f32.
struct PoolingParams {
  Rows hidden_states;
  int hidden_size;
  const QueryTile* tiles;
  int tile_count;
  /// Leading tokens of each sequence that are excluded.
  int skipped_token_count;
  int mode_count;
  PoolingMode modes[kMaxPoolingModeCount];
  /// Each sequence's row is [mode_count, hidden_size] and its padding.
  Rows output;
};
void launch_pooling(const PoolingParams& params, cudaStream_t stream);

/// Applies `options` in place to `vectors`, which are f32 rows of `size` values, and copies them to
/// `output`, [row_count, options.dimension]. `non_finite_flags`, [row_count], receives whether each
/// vector contains NaN or infinity.
void launch_output_options(const LaunchContext& context, Rows vectors, int size,
                           const OutputOptions& options, float* output, bool* non_finite_flags);

}  // namespace gnomon::encoder::gpu
