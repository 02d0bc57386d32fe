#include "encoder/cuda/micro_batch.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "encoder/cuda/fused_layer.h"

namespace gnomon::encoder::gpu {
namespace {

constexpr size_t kFrequenciesPerLayer = kMaxHeadDim / 2;
/// Hopper's attention kernel is faster only with enough rows to occupy many multiprocessors.
constexpr size_t kMinHopperAttentionRows = 1024;

size_t get_tiles_offset(size_t row_count) {
  return sizeof(TileSchedule) + row_count * sizeof(Token);
}
size_t get_metadata_bytes(size_t row_count) {
  return get_tiles_offset(row_count) +
         (std::min(row_count, kMaxSequenceCount) + row_count / kQueryTileSize) * sizeof(QueryTile);
}

}  // namespace

size_t round_up_row_count(size_t token_count) {
  return round_up(std::max<size_t>(token_count, 1),
                  std::clamp<size_t>(std::bit_floor(token_count) / 16, 16, 2 * kFusedRowMultiple));
}

MicroBatch::MicroBatch(const Transformer& transformer, const DeviceWeights& device_weights,
                       const cuda::DeviceProperties& properties, const cuda::Stream& stream,
                       size_t row_capacity)
    : model(transformer),
      weights(device_weights),
      context{weights.precision, 0, properties, stream},
      stream_(stream),
      row_capacity_(row_capacity),
      host_metadata_(get_metadata_bytes(row_capacity)),
      device_metadata_(get_metadata_bytes(row_capacity)) {
  const int hidden_size = pad_column_count(model.hidden_size);
  const int output_size = pad_column_count(model.get_output_size());
  int projection_size = 2 * output_size;
  int branch_size = weights.final_proj ? output_size : 0;
  const size_t column_bytes = row_capacity * get_element_bytes(weights.precision);
  for (const DeviceLayer& layer : weights.layers) {
    projection_size = std::max({projection_size, layer.attention.qkv_proj.output_size,
                                layer.feed_forward.down_proj.input_size});
    if (layer.attention.norms.after_branch || layer.feed_forward.norms.after_branch)
      branch_size = std::max(branch_size, hidden_size);
    if (const auto& block = layer.per_layer_input) {
      projection_size = std::max(projection_size, block->gate_proj.output_size);
      branch_size = std::max({branch_size, hidden_size, block->embedding_proj.output_size});
      embeddings = {embedding_storage_.reserve(hidden_size * column_bytes), hidden_size};
    }
    if (const auto& scaling = layer.config.attention.rope.dynamic_scaling)
      max_unscaled_length_ = std::min(max_unscaled_length_, scaling->trained_length);
  }
  residual = {residual_storage_.reserve(hidden_size * column_bytes), hidden_size};
  if (weights.precision == Precision::kFp8) allocate_quantized_rows(projection_size);
  branch_output_.reserve(branch_size * column_bytes);
  const size_t margin_bytes =
      get_element_bytes(weights.precision) * kQueryTileSize * projection_size;
  projection_output_ =
      projection_storage_.reserve(projection_size * column_bytes + 2 * margin_bytes) + margin_bytes;
  const size_t partial_sum_count = row_capacity * hidden_size / kMinTileColumnCount;
  partial_sums[0] = partial_sum_storage_.reserve(2 * partial_sum_count);
  partial_sums[1] = partial_sums[0] + partial_sum_count;
  tokens = reinterpret_cast<const Token*>(device_metadata_.data() + sizeof(TileSchedule));
  const size_t table_count = 1 + std::min(row_capacity / max_unscaled_length_, kMaxSequenceCount);
  frequency_tables_.reserve(table_count * model.layers.size() * kFrequenciesPerLayer);
  upload_frequency_table(0, 0);
}

void MicroBatch::allocate_quantized_rows(int input_size) {
  const size_t row_count = round_up(row_capacity_, QuantizedRows::kScaleRowMultiple);
  const size_t value_count = row_count * (residual.stride + input_size);
  uint8_t* values = quantized_storage_.reserve(value_count);
  float* scales = scale_storage_.reserve(value_count / kColumnMultiple);
  const size_t offset = row_count * residual.stride;
  const auto scale_stride = static_cast<int>(row_count);
  quantized_residual = {values, residual.stride, scales, scale_stride};
  quantized_input_ = {values + offset, input_size, scales + offset / kColumnMultiple, scale_stride};
}

void MicroBatch::upload_frequency_table(size_t index, size_t sequence_length) const {
  std::vector<float> table(model.layers.size() * kFrequenciesPerLayer);
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    std::ranges::copy(
        model.layers[layer].config.attention.rope.get_inverse_frequencies(sequence_length),
        &table[layer * kFrequenciesPerLayer]);
  }
  stream_.copy(table.data(), table.size(), frequency_tables_.data() + index * table.size());
}

void MicroBatch::assign(const TokenBatch& batch, IndexRange sequences) {
  const size_t first_token = batch.offsets[sequences.begin];
  const size_t token_count = batch.offsets[sequences.end] - first_token;
  const size_t row_count = round_up_row_count(std::max(token_count, sequences.size()));
  context.row_count = static_cast<int>(row_count);
  const bool uses_hopper_attention =
      context.properties.compute_capability_major == 9 &&
      (row_count >= kMinHopperAttentionRows || context.always_uses_bulk_kernels());
  tiles = {reinterpret_cast<TileSchedule*>(device_metadata_.data()),
           reinterpret_cast<QueryTile*>(device_metadata_.data() + get_tiles_offset(row_count)),
           uses_hopper_attention ? kHopperQueryTileSize : kQueryTileSize};
  auto* host_tokens = reinterpret_cast<Token*>(host_metadata_.data() + sizeof(TileSchedule));
  auto* host_tiles =
      reinterpret_cast<QueryTile*>(host_metadata_.data() + get_tiles_offset(row_count));

  const bool has_type_ids = model.reads_type_ids && !batch.type_ids.empty();
  std::vector<uint32_t> positions(token_count);
  uint32_t scaled_count = 0;
  tile_count = 0;
  for (size_t sequence = sequences.begin; sequence < sequences.end; ++sequence) {
    const size_t first_row = batch.offsets[sequence] - first_token;
    const size_t length = batch[sequence].size();
    const uint32_t table = length > max_unscaled_length_ ? ++scaled_count : 0;
    if (table > 0) upload_frequency_table(table, length);
    model.compute_position_ids(batch[sequence], positions.data() + first_row);
    for (size_t row = first_row; row < first_row + length; ++row) {
      host_tokens[row] = {model.get_embedding_id(batch.ids[first_token + row]),
                          has_type_ids ? batch.type_ids[first_token + row] : 0,
                          positions[row] | table << Token::kPositionBits};
    }
    for (size_t query = 0; query < std::max<size_t>(length, 1); query += tiles.tile_size) {
      host_tiles[tile_count++] = {static_cast<int>(first_row), static_cast<int>(length),
                                  static_cast<int>(query),
                                  static_cast<int>(sequence - sequences.begin)};
    }
  }
  // Schedule the tiles with the most keys first, to minimize the tail of the attention kernel.
  std::ranges::sort(std::span(host_tiles, tile_count), std::greater(), [](const QueryTile& tile) {
    return std::tuple(tile.sequence_length, tile.first_row, tile.first_query);
  });
  std::fill(host_tokens + token_count, host_tokens + row_count, Token{});
  *reinterpret_cast<TileSchedule*>(host_metadata_.data()) = {tile_count};
}

void MicroBatch::upload() const {
  stream_.copy(host_metadata_.data(), get_metadata_bytes(context.row_count),
               device_metadata_.data());
}

HeadTransform MicroBatch::get_head_transform(size_t layer_index) const {
  const DeviceLayer& layer = weights.layers[layer_index];
  const AttentionConfig& config = layer.config.attention;
  HeadTransform heads{
      .layout = get_qkv_layout(config),
      .tokens = tokens,
      .inverse_frequencies = config.rope.is_enabled()
                                 ? frequency_tables_.data() + layer_index * kFrequenciesPerLayer
                                 : nullptr,
      .frequency_stride = static_cast<int>(model.layers.size() * kFrequenciesPerLayer),
      .inverse_size = 1 / static_cast<float>(config.head_dim)};
  const auto& block = layer.attention;
  for (size_t i = 0; const auto* norm : {&block.query_norm, &block.key_norm, &block.value_norm}) {
    if (*norm) {
      heads.norm_weights[i] = (*norm)->weight.data();
      heads.epsilon = (*norm)->epsilon;
    }
    ++i;
  }
  return heads;
}

AttentionParams MicroBatch::get_attention_params(const AttentionConfig& config) const {
  const QkvLayout layout = get_qkv_layout(config);
  const auto distance = static_cast<int>(std::min<size_t>(config.window, kUnlimitedDistance));
  const float* bias = weights.position_bias.data();
  return {.qkv = get_projection_rows(layout.get_column_count()),
          .layout = layout,
          .tiles = tiles,
          .head_count = static_cast<int>(config.head_count),
          .group_size = static_cast<int>(config.head_count / config.kv_head_count),
          .scale = config.scale * config.rope.scale * config.rope.scale,
          .backward_distance = distance,
          .forward_distance = config.is_causal ? 0 : distance,
          .bias = bias != nullptr ? bias + weights.max_distance : nullptr,
          .bias_stride = static_cast<int>(2 * weights.max_distance)};
}

}  // namespace gnomon::encoder::gpu
