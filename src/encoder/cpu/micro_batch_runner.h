#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "core/parallel.h"
#include "encoder/cpu/packed_model.h"
#include "encoder/cpu/profiler.h"
#include "encoder/cpu/row_chunk.h"
#include "encoder/cpu/token_plan.h"

namespace gnomon::encoder::cpu {

/// Enough rows to amortize reading the weights from memory, and few enough for their activations to
/// stay in the last-level cache.
inline constexpr size_t kChunkRowCount = 384;

/// The activations of a micro-batch, with one row for each token.
struct Workspace {
  Workspace(const PackedModel& model, size_t token_count);

  size_t row_capacity;
  /// The residual stream, and at the end the output.
  size_t hidden_stride;
  AlignedArray<float> hidden_states;
  /// A copy of the embeddings, if a layer has a per-layer input.
  AlignedArray<float> embeddings;
  /// The output of `qkv_proj`. Attention replaces its queries.
  AlignedArray<float> qkv;
  /// One for each worker.
  std::vector<RowChunk> chunks;
};

/// The operations of the forward pass on one micro-batch: consecutive sequences, concatenated with
/// no padding.
class MicroBatchRunner {
 public:
  /// `sequences` indexes `batch`.
  MicroBatchRunner(const PackedModel& model, const TokenBatch& batch, IndexRange sequences,
                   const Pooling& pooling, Workspace& workspace, size_t thread_count,
                   Profiler& profiler);

  void apply_embeddings();
  void apply_attention(const AttentionConfig& config,
                       const AttentionBlock<LinearPtr, PaddedNorm>& block);
  void apply_feed_forward(const FeedForwardConfig& config,
                          const FeedForwardBlock<LinearPtr, PaddedNorm>& block);
  void apply_per_layer_input(const LayerConfig& config,
                             const PerLayerInputBlock<LinearPtr, PaddedNorm>& block);
  void apply_final_layers();
  /// `output` is that of `Encoder::encode` for the whole batch.
  void apply_pooling(float* output) const;

 private:
  struct Token {
    /// In the workspace.
    uint32_t row;
    uint32_t position;
    /// In the micro-batch.
    uint32_t sequence;
  };
  using Tokens = std::span<const Token>;

  void select_active_tokens();
  /// Divides the active tokens among threads, and calls `function` for each chunk.
  void for_each_chunk(FunctionRef<void(RowChunk& chunk, Tokens tokens)> function);
  void apply_qkv_proj(const AttentionConfig& config,
                      const AttentionBlock<LinearPtr, PaddedNorm>& block);
  void copy_shared_keys_and_values(const AttentionConfig& config, size_t qkv_stride);
  void compute_heads(const AttentionConfig& config, size_t qkv_stride);
  /// Fills the input of a block's first linear layer from the residual stream.
  void store_block_input(RowChunk& chunk, Tokens tokens, const std::optional<PaddedNorm>& norm,
                         const Linear& linear) const;
  /// Applies a block's last linear layer, and adds the result to the residual stream.
  void add_block_output(RowChunk& chunk, Tokens tokens, const BlockNorms<PaddedNorm>& norms,
                        const Linear& linear, float output_scale = 1) const;

  float* get_hidden_state(size_t row) const {
    return workspace_.hidden_states.data() + row * workspace_.hidden_stride;
  }
  size_t get_first_row(size_t sequence) const {
    return batch_.offsets[sequences_.begin + sequence] - batch_.offsets[sequences_.begin];
  }
  size_t get_length(size_t sequence) const { return batch_[sequences_.begin + sequence].size(); }

  const PackedModel& model_;
  const TokenBatch& batch_;
  IndexRange sequences_;
  const Pooling& pooling_;
  Workspace& workspace_;
  size_t thread_count_;
  Profiler& profiler_;
  TokenPlan plan_;
  /// The number of attention operations so far.
  size_t layer_index_ = 0;
  std::vector<Token> active_tokens_;
};

}  // namespace gnomon::encoder::cpu
