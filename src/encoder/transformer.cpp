#include "encoder/transformer.h"

#include <cmath>

#include "core/file_snapshot.h"
#include "encoder/encoder.h"

namespace gnomon::encoder {
namespace {

void append_linear_ranges(const LayerWeights& layer, std::vector<std::string_view>& ranges) {
  const auto append_ranges = [&](const FusedWeights& linear) {
    for (const WeightAndBias& part : linear) ranges.push_back(part.weight.get_bytes());
    return true;
  };
  convert_layer(layer, append_ranges, [](const NormWeights& /*norm*/) { return true; });
}

}  // namespace

void Transformer::check_ids(const TokenBatch& batch) const {
  check_id_range(batch.ids, token_embeddings.rows, "token id");
  if (token_type_embeddings.rows > 0 && reads_type_ids)
    check_id_range(batch.type_ids, token_type_embeddings.rows, "type id");
}

void Transformer::evict_layer_weights(size_t index) const {
  std::vector<std::string_view> ranges;
  append_linear_ranges(layers[index], ranges);
  std::vector retained_ranges = {token_embeddings.get_bytes(), position_embeddings.get_bytes(),
                                 token_type_embeddings.get_bytes()};
  for (size_t i = index + 1; i < layers.size(); ++i)
    append_linear_ranges(layers[i], retained_ranges);
  for (const auto& snapshot : snapshots) snapshot->evict(ranges, retained_ranges);
}

void Transformer::compute_position_ids(std::span<const TokenId> ids, uint32_t* position_ids) const {
  uint32_t next_position = get_first_position();
  for (const TokenId id : ids) *position_ids++ = id == padding_id ? id : next_position++;
}

LayerConfig make_bert_layer_config(size_t hidden_size, size_t head_count,
                                   size_t intermediate_size) {
  const size_t head_dim = hidden_size / head_count;
  return {{head_count, head_count, head_dim, 1 / std::sqrt(static_cast<float>(head_dim))},
          {intermediate_size}};
}

}  // namespace gnomon::encoder
