#include "encoder/cpu/micro_batch_runner.h"

#include <algorithm>

#include "encoder/cpu/attention.h"
#include "kernels/amx.h"

namespace gnomon::encoder::cpu {
namespace {

/// The columns at which the keys and the values start in the output of `qkv_proj`.
struct QkvLayout {
  explicit QkvLayout(const AttentionConfig& config)
      : keys(get_padded_size(config.get_query_size())),
        values(keys + get_padded_size(config.get_key_size())),
        size(values + get_padded_size(config.get_key_size())) {}

  size_t keys;
  size_t values;
  size_t size;
};

void normalize_heads(const std::optional<PaddedNorm>& norm, float* heads, size_t head_count) {
  for (size_t head = 0; norm && head < head_count; ++head)
    norm->apply(heads + head * norm->size, heads + head * norm->size);
}

void scale_row(float* row, size_t size, float factor) {
  for (size_t i = 0; factor != 1 && i < size; ++i) row[i] *= factor;
}

}  // namespace

Workspace::Workspace(const PackedModel& model, size_t token_count)
    : row_capacity(round_up(token_count, kBlockRows)),
      hidden_stride(
          get_row_stride(std::max(model.source.hidden_size, model.source.get_output_size()))),
      hidden_states(row_capacity * hidden_stride) {
  size_t qkv_stride = 0;
  bool has_per_layer_input = false;
  for (const PackedLayer& layer : model.layers) {
    qkv_stride = std::max(qkv_stride, layer.attention.qkv_proj->get_output_stride());
    has_per_layer_input |= layer.per_layer_input.has_value();
  }
  qkv = AlignedArray<float>(row_capacity * qkv_stride);
  if (has_per_layer_input) embeddings = AlignedArray<float>(hidden_states.size());
}

MicroBatchRunner::MicroBatchRunner(const PackedModel& model, const TokenBatch& batch,
                                   IndexRange sequences, const Pooling& pooling,
                                   Workspace& workspace, size_t thread_count, Profiler& profiler)
    : model_(model),
      batch_(batch),
      sequences_(sequences),
      pooling_(pooling),
      workspace_(workspace),
      thread_count_(thread_count),
      profiler_(profiler),
      plan_(model.source, batch, sequences, pooling) {
  while (workspace.chunks.size() < thread_count) workspace.chunks.emplace_back(model.precision);
  select_active_tokens();
}

void MicroBatchRunner::select_active_tokens() {
  active_tokens_.clear();
  for (uint32_t sequence = 0; sequence < sequences_.size(); ++sequence) {
    const auto [begin, end] = plan_.get_positions(layer_index_, sequence);
    const auto first_row = static_cast<uint32_t>(get_first_row(sequence));
    for (auto position = static_cast<uint32_t>(begin); position < end; ++position)
      active_tokens_.push_back({first_row + position, position, sequence});
  }
}

void MicroBatchRunner::for_each_chunk(FunctionRef<void(RowChunk&, Tokens)> function) {
  const size_t token_count = active_tokens_.size();
  if (token_count == 0) return;
  // With few tokens the threads share each GEMM, so that only one of them reads each weight.
  const size_t worker_count = token_count <= thread_count_ * kChunkRowCount / 2 ? 1 : thread_count_;
  const size_t chunk_count = worker_count < thread_count_
                                 ? 1
                                 : round_up(ceil_div(token_count, kChunkRowCount), worker_count);
  // A GEMM writes whole blocks of rows, which must not reach into the next chunk.
  const size_t chunk_size = round_up(ceil_div(token_count, chunk_count), amx::kBlockSize);
  parallel_for_blocks(token_count, chunk_size, worker_count, [&](IndexRange range, size_t worker) {
    RowChunk& chunk = workspace_.chunks[worker];
    chunk.reset(range.size(), thread_count_ / worker_count);
    function(chunk, Tokens(active_tokens_).subspan(range.begin, range.size()));
  });
}

void MicroBatchRunner::store_block_input(RowChunk& chunk, Tokens tokens,
                                         const std::optional<PaddedNorm>& norm,
                                         const Linear& linear) const {
  chunk.store_inputs(linear, [&](size_t i, float* scratch) {
    float* state = get_hidden_state(tokens[i].row);
    if (norm) norm->apply(state, scratch);
    return norm ? scratch : state;
  });
}

void MicroBatchRunner::add_block_output(RowChunk& chunk, Tokens tokens,
                                        const BlockNorms<PaddedNorm>& norms, const Linear& linear,
                                        float output_scale) const {
  const size_t hidden_size = model_.source.hidden_size;
  chunk.apply_linear(linear, [&](size_t i, float* values) {
    float* state = get_hidden_state(tokens[i].row);
    if (norms.after_branch) norms.after_branch->apply(values, values);
    add_row(state, values, get_padded_size(hidden_size));
    if (norms.after_residual) norms.after_residual->apply(state, state);
    scale_row(state, hidden_size, output_scale);
  });
}

void MicroBatchRunner::apply_embeddings() {
  constexpr size_t kRowsPerTask = 32;
  const Profiler::Timer timer(profiler_, Operation::kEmbedding);
  const Transformer& model = model_.source;
  const size_t padded_size = get_padded_size(model.hidden_size);
  std::vector<uint32_t> position_ids(get_first_row(sequences_.size()));
  for (size_t i = 0; i < sequences_.size(); ++i)
    model.compute_position_ids(batch_[sequences_.begin + i],
                               position_ids.data() + get_first_row(i));
  const bool has_type_ids = !batch_.type_ids.empty() && model.reads_type_ids;
  parallel_for_blocks(
      active_tokens_.size(), kRowsPerTask, thread_count_, [&](IndexRange range, size_t) {
        AlignedArray<float> addend(padded_size);
        for (const Token& token : Tokens(active_tokens_).subspan(range.begin, range.size())) {
          const size_t index = batch_.offsets[sequences_.begin] + token.row;
          float* state = get_hidden_state(token.row);
          const auto add_embedding = [&](const Tensor& table, size_t row) {
            if (table.rows == 0) return;
            table.read_row(row, addend.data());
            add_row(state, addend.data(), padded_size);
          };
          model.token_embeddings.read_row(model.get_embedding_id(batch_.ids[index]), state);
          std::fill(state + model.hidden_size, state + padded_size, 0.0F);
          scale_row(state, model.hidden_size, model.embedding_scale);
          add_embedding(model.token_type_embeddings, has_type_ids ? batch_.type_ids[index] : 0);
          add_embedding(model.position_embeddings, position_ids[token.row]);
          if (model_.embedding_norm) model_.embedding_norm->apply(state, state);
          if (workspace_.embeddings.data() != nullptr)
            std::copy_n(state, padded_size,
                        &workspace_.embeddings[token.row * workspace_.hidden_stride]);
        }
      });
}

void MicroBatchRunner::apply_qkv_proj(const AttentionConfig& config,
                                      const AttentionBlock<LinearPtr, PaddedNorm>& block) {
  std::vector<std::shared_ptr<const RopeTable>> rope_tables;
  for (size_t sequence = 0; config.rope.is_enabled() && sequence < sequences_.size(); ++sequence)
    rope_tables.push_back(model_.get_rope_table(config.rope, get_length(sequence)));
  const Linear& linear = *block.qkv_proj;
  const QkvLayout layout(config);
  const bool is_dense = active_tokens_.size() == get_first_row(sequences_.size());
  for_each_chunk([&](RowChunk& chunk, Tokens tokens) {
    const Profiler::Timer timer(profiler_, Operation::kQkvProj, chunk.get_thread_count());
    const auto get_qkv_row = [&](size_t i) {
      return &workspace_.qkv[tokens[i].row * linear.get_output_stride()];
    };
    const auto epilogue = [&](size_t i, float* values) {
      normalize_heads(block.query_norm, values, config.head_count);
      normalize_heads(block.key_norm, values + layout.keys, config.kv_head_count);
      normalize_heads(block.value_norm, values + layout.values, config.kv_head_count);
      if (config.rope.is_enabled()) {
        const float* rotations = rope_tables[tokens[i].sequence]->get_row(tokens[i].position);
        apply_rope(values, config.head_count, config.head_dim, rotations);
        apply_rope(values + layout.keys, config.kv_head_count, config.head_dim, rotations);
      }
      if (!is_dense) std::copy_n(values, layout.size, get_qkv_row(i));
    };
    store_block_input(chunk, tokens, block.norms.before_branch, linear);
    chunk.apply_linear(linear, epilogue, is_dense ? get_qkv_row(0) : nullptr);
  });
}

void MicroBatchRunner::copy_shared_keys_and_values(const AttentionConfig& config,
                                                   size_t qkv_stride) {
  const QkvLayout layout(config);
  for (size_t position = 0; position < plan_.get_shared_token_count(); ++position) {
    float* source = &workspace_.qkv[position * qkv_stride + layout.keys];
    for (size_t sequence = 1; sequence < sequences_.size(); ++sequence)
      std::copy_n(source, layout.size - layout.keys, source + get_first_row(sequence) * qkv_stride);
  }
}

void MicroBatchRunner::compute_heads(const AttentionConfig& config, size_t qkv_stride) {
  // A long sequence has enough queries for the threads to share one packed K and V.
  constexpr size_t kMinSharedQueryCount = 1024;
  const QkvLayout layout(config);
  const size_t task_count = sequences_.size() * config.kv_head_count;
  const bool shares_heads = task_count < thread_count_ ||
                            active_tokens_.size() >= sequences_.size() * kMinSharedQueryCount;
  const size_t group_size = config.get_query_size() / config.kv_head_count;
  const size_t outer_thread_count =
      shares_heads && active_tokens_.size() > kChunkRowCount ? 1 : thread_count_;
  parallel_for(task_count, outer_thread_count, [&](size_t task, size_t /*worker*/) {
    const size_t sequence = task / config.kv_head_count;
    const size_t head = task % config.kv_head_count;
    float* rows = workspace_.qkv.data() + get_first_row(sequence) * qkv_stride;
    const Profiler::Timer timer(profiler_, Operation::kAttention,
                                outer_thread_count == 1 ? thread_count_ : 1);
    compute_attention({.config = config,
                       .queries = rows + head * group_size,
                       .keys = rows + layout.keys + head * config.head_dim,
                       .values = rows + layout.values + head * config.head_dim,
                       .stride = qkv_stride,
                       .token_count = get_length(sequence),
                       .query_range = plan_.get_positions(layer_index_, sequence),
                       .bias = model_.position_bias.get_head_bias(head)},
                      model_.precision, shares_heads ? thread_count_ : 1);
  });
}

void MicroBatchRunner::apply_attention(const AttentionConfig& config,
                                       const AttentionBlock<LinearPtr, PaddedNorm>& block) {
  const size_t qkv_stride = block.qkv_proj->get_output_stride();
  apply_qkv_proj(config, block);
  copy_shared_keys_and_values(config, qkv_stride);
  // From here on, only the tokens that the next layer reads are active.
  ++layer_index_;
  select_active_tokens();
  compute_heads(config, qkv_stride);
  for_each_chunk([&](RowChunk& chunk, Tokens tokens) {
    const Profiler::Timer timer(profiler_, Operation::kOutProj, chunk.get_thread_count());
    chunk.store_inputs(*block.out_proj, [&](size_t i, float* /*scratch*/) {
      return &workspace_.qkv[tokens[i].row * qkv_stride];
    });
    add_block_output(chunk, tokens, block.norms, *block.out_proj);
  });
}

void MicroBatchRunner::apply_feed_forward(const FeedForwardConfig& config,
                                          const FeedForwardBlock<LinearPtr, PaddedNorm>& block) {
  const size_t size = get_padded_size(config.intermediate_size);
  for_each_chunk([&](RowChunk& chunk, Tokens tokens) {
    {
      const Profiler::Timer timer(profiler_, Operation::kUpProj, chunk.get_thread_count());
      store_block_input(chunk, tokens, block.norms.before_branch, *block.up_proj);
      GemmInput& down_input = chunk.get_input(*block.down_proj);
      chunk.apply_linear(*block.up_proj, [&](size_t i, float* values) {
        apply_activation(config.activation, values, config.is_gated ? values + size : nullptr,
                         size);
        block.down_proj->store_input_row(down_input, i, values);
      });
    }
    const Profiler::Timer timer(profiler_, Operation::kDownProj, chunk.get_thread_count());
    add_block_output(chunk, tokens, block.norms, *block.down_proj);
  });
}

void MicroBatchRunner::apply_per_layer_input(
    const LayerConfig& config, const PerLayerInputBlock<LinearPtr, PaddedNorm>& block) {
  const size_t size = block.out_proj->get_input_size();
  for_each_chunk([&](RowChunk& chunk, Tokens tokens) {
    const Profiler::Timer timer(profiler_, Operation::kPerLayerInput, chunk.get_thread_count());
    float* inputs = chunk.reserve_rows(size);
    chunk.store_inputs(*block.embedding_proj, [&](size_t i, float* /*scratch*/) {
      return &workspace_.embeddings[tokens[i].row * workspace_.hidden_stride];
    });
    chunk.apply_linear(*block.embedding_proj, [&](size_t i, float* values) {
      block.embedding_norm.apply(values, values);
      std::copy_n(values, size, inputs + i * size);
    });
    store_block_input(chunk, tokens, block.norms.before_branch, *block.gate_proj);
    GemmInput& out_input = chunk.get_input(*block.out_proj);
    chunk.apply_linear(*block.gate_proj, [&](size_t i, float* values) {
      apply_activation(config.feed_forward.activation, values, inputs + i * size, size);
      block.out_proj->store_input_row(out_input, i, values);
    });
    add_block_output(chunk, tokens, block.norms, *block.out_proj, config.output_scale);
  });
}

void MicroBatchRunner::apply_final_layers() {
  if (!model_.final_norm && !model_.final_proj) return;
  for_each_chunk([&](RowChunk& chunk, Tokens tokens) {
    const Profiler::Timer timer(profiler_, Operation::kPooling);
    if (!model_.final_proj) {
      for (const Token& token : tokens)
        model_.final_norm->apply(get_hidden_state(token.row), get_hidden_state(token.row));
      return;
    }
    store_block_input(chunk, tokens, model_.final_norm, *model_.final_proj);
    chunk.apply_linear(*model_.final_proj, [&](size_t i, const float* values) {
      std::copy_n(values, model_.source.get_output_size(), get_hidden_state(tokens[i].row));
    });
  });
}

void MicroBatchRunner::apply_pooling(float* output) const {
  const Profiler::Timer timer(profiler_, Operation::kPooling);
  const size_t size = model_.source.get_output_size();
  for (size_t sequence = 0; sequence < sequences_.size(); ++sequence) {
    pool_hidden_states(
        pooling_, get_hidden_state(get_first_row(sequence)), get_length(sequence),
        workspace_.hidden_stride, size,
        output + pooling_.get_output_row(batch_, sequences_.begin + sequence) * size);
  }
}

}  // namespace gnomon::encoder::cpu
