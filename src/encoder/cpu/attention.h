#pragma once

#include <cstddef>

#include "core/parallel.h"
#include "encoder/layer_config.h"
#include "gnomon/precision.h"

namespace gnomon::encoder::cpu {

inline constexpr size_t kKeyPadding = 16;

/// The keys that the queries in `queries`, which is not empty, attend to.
inline IndexRange get_visible_keys(const AttentionConfig& config, IndexRange queries,
                                   size_t token_count) {
  return {
      queries.begin - std::min(queries.begin, config.window),
      queries.end + (config.is_causal ? 0 : std::min(config.window, token_count - queries.end))};
}

/// One KV head of one sequence, with the query heads that share it. Rows are indexed by position.
struct AttentionParams {
  const AttentionConfig& config;
  /// [token_count, head_count / kv_head_count, head_dim]. The output replaces the queries.
  float* queries;
  /// Both are [token_count, head_dim]. Only the rows that `query_range` attends to are read.
  const float* keys;
  const float* values;
  /// The row stride of all three.
  size_t stride;
  size_t token_count;
  IndexRange query_range;
  /// If not null, `bias[query - key]` is added to each score before scaling. It must be readable
  /// for kKeyPadding keys past the last one.
  const float* bias = nullptr;
};

/// Computes softmax(scale * queries * keys^T) * values, with memory linear in `token_count`. Unless
/// `precision` is f32, the GEMMs can take 16-bit inputs. A query's result depends only on the keys
/// that it attends to: not on `query_range` or `thread_count`.
void compute_attention(const AttentionParams& params, Precision precision, size_t thread_count);

}  // namespace gnomon::encoder::cpu
