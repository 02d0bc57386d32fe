#include "encoder/cpu/token_plan.h"

#include <algorithm>

#include "encoder/cpu/attention.h"
#include "encoder/pooling_accumulator.h"

namespace gnomon::encoder::cpu {
namespace {

IndexRange get_pooled_positions(const Pooling& pooling, size_t token_count) {
  if (pooling.modes.empty()) return {0, token_count};
  IndexRange positions{token_count, 0};
  for (const PoolingMode mode : pooling.modes) {
    const auto [begin, end] = get_pooled_range(mode, pooling.skipped_token_count, token_count);
    positions = {std::min(positions.begin, begin), std::max(positions.end, end)};
  }
  return positions;
}

}  // namespace

size_t count_shared_tokens(const Transformer& model, const TokenBatch& batch, IndexRange sequences,
                           const Pooling& pooling) {
  const auto can_share_keys = [](const LayerWeights& layer) {
    const AttentionConfig& attention = layer.config.attention;
    return attention.is_causal && attention.window == kNoLimit && !attention.rope.dynamic_scaling;
  };
  if (sequences.size() < 2 || model.token_type_embeddings.rows > 0 ||
      !std::ranges::all_of(model.layers, can_share_keys))
    return 0;
  std::span<const TokenId> prefix = batch[sequences.begin];
  for (size_t i = sequences.begin; i < sequences.end; ++i) {
    const size_t common_count = std::ranges::mismatch(prefix, batch[i]).in1 - prefix.begin();
    prefix =
        prefix.first(std::min(common_count, get_pooled_positions(pooling, batch[i].size()).begin));
  }
  return prefix.size();
}

TokenPlan::TokenPlan(const Transformer& model, const TokenBatch& batch, IndexRange sequences,
                     const Pooling& pooling)
    : sequence_count_(sequences.size()),
      shared_token_count_(count_shared_tokens(model, batch, sequences, pooling)),
      positions_((model.layers.size() + 1) * sequence_count_) {
  for (size_t sequence = 0; sequence < sequence_count_; ++sequence) {
    const size_t token_count = batch[sequences.begin + sequence].size();
    IndexRange positions = get_pooled_positions(pooling, token_count);
    positions_[model.layers.size() * sequence_count_ + sequence] = positions;
    for (size_t layer = model.layers.size(); layer-- > 0 && positions.size() > 0;) {
      positions = get_visible_keys(model.layers[layer].config.attention, positions, token_count);
      if (sequence > 0) positions.begin = std::max(positions.begin, shared_token_count_);
      positions_[layer * sequence_count_ + sequence] = positions;
    }
  }
}

}  // namespace gnomon::encoder::cpu
