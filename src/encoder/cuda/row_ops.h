#pragma once

#include "encoder/cuda/activations.h"

namespace gnomon::encoder::gpu {

/// Converts `count` values, a multiple of 4, to the element type of `precision`.
void launch_conversion(const float* source, size_t count, Precision precision, void* destination,
                       cudaStream_t stream);

struct NormParams {
  enum class Type { kNone, kRmsNorm, kLayerNorm };

  Type type = Type::kNone;
  float epsilon = 0;
  /// Both are zero-padded, or both are null.
  const float* weight = nullptr;
  const float* bias = nullptr;
};

/// target = output_scale * combine(target_scale * target, norm(source_scale * source))
struct RowUpdate {
  enum class Mode { kAssign, kAdd, kMultiply };

  /// The unpadded column count.
  int size;
  Rows target;
  NormParams norm = {};
  Mode mode = Mode::kAssign;
  float source_scale = 1;
  float target_scale = 1;
  float output_scale = 1;
  /// [row_count], or null. Receives the sum and the sum of squares of each written row.
  float2* sums = nullptr;
  /// If false, `target` has the element type of the precision. Only `launch_row_update` reads it.
  bool is_target_f32 = false;
  /// Receives a copy of `target`, unless its values are null.
  QuantizedRows quantized_target = {};
};
/// `source` may be `update.target`.
void launch_row_update(const LaunchContext& context, Rows source, const RowUpdate& update);

/// Each table has padded rows in the element type of the precision. The last two may be null.
struct EmbeddingTables {
  const void* tokens;
  const void* types;
  const void* positions;
  /// Multiplies the rows of `tokens`.
  float token_scale;
};
/// As `launch_row_update`, with the sum of each token's embeddings as the source.
void launch_embedding_lookup(const LaunchContext& context, const Token* tokens,
                             const EmbeddingTables& tables, const RowUpdate& update);

}  // namespace gnomon::encoder::gpu
