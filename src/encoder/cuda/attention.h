#pragma once

#include "encoder/cuda/activations.h"

namespace gnomon::encoder::gpu {

/// The maximum number of queries in a QueryTile, on any GPU.
inline constexpr int kQueryTileSize = 64;
/// The tile size that selects `launch_hopper_attention`.
inline constexpr int kHopperQueryTileSize = 128;
inline constexpr int kMaxSinglePassHeadDim = 256;
inline constexpr int kMaxHeadDim = 512;
/// A distance that masks no key.
inline constexpr int kUnlimitedDistance = 1 << 28;

/// Consecutive queries of one sequence. Every sequence has at least one tile, even if it is empty.
struct QueryTile {
  /// The activation row of the sequence's first token.
  int first_row;
  int sequence_length;
  /// An index within the sequence.
  int first_query;
  int sequence_index;
};

struct TileSchedule {
  int tile_count;
  /// The counter of Hopper's dynamic tile scheduler. It is 0 before and after each launch.
  uint32_t work_counter = 0;
};

/// The query tiles of a micro-batch, in device memory.
struct QueryTiles {
  TileSchedule* schedule;
  const QueryTile* tiles;
  int tile_size;
};

/// The columns of qkv_proj's output: the query heads, the key heads and the value heads.
struct QkvLayout {
  int get_column_count() const { return 2 * value_offset - key_offset; }

  /// Padded with zeros to a power of two, at least 32.
  int head_dim;
  int key_offset;
  int value_offset;
};

struct AttentionParams {
  /// The output replaces the queries. Hopper's TMA faults unless kQueryTileSize more rows are
  /// allocated on each side, although their values are unused.
  Rows qkv;
  QkvLayout layout;
  QueryTiles tiles;
  int head_count;
  /// The number of query heads per key head.
  int group_size;
  float scale;
  /// The maximum distances from a query to its earlier and later keys.
  int backward_distance = kUnlimitedDistance;
  int forward_distance = kUnlimitedDistance;
  /// The relative position bias, or null. `bias[head * bias_stride + query - key]` is added to each
  /// score before scaling. Up to kQueryTileSize further values are read, unused, on each side.
  const float* bias = nullptr;
  int bias_stride = 0;
  /// Receives the output, unless its values are null. The queries are then unspecified.
  QuantizedRows quantized_output = {};
};

/// Selects a kernel by the tile size, the precision and `head_dim`.
void launch_attention(const LaunchContext& context, const AttentionParams& params);
/// Requires a 16-bit element type, and a `head_dim` of at most kMaxSinglePassHeadDim. Ignores
/// `quantized_output` if a head has fewer than kColumnMultiple columns.
void launch_hopper_attention(const LaunchContext& context, const AttentionParams& params);

}  // namespace gnomon::encoder::gpu
