#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "encoder/forward_pass.h"
#include "encoder/weights.h"
#include "gnomon/tokens.h"

namespace gnomon::encoder {

using LayerWeights = Layer<FusedWeights, NormWeights>;

/// A transformer, before a back end packs its weights.
struct Transformer {
  size_t hidden_size = 0;
  size_t max_sequence_length = 0;
  /// Each table is [row_count, hidden_size]. The last two can be absent.
  Tensor token_embeddings;
  Tensor position_embeddings;
  Tensor token_type_embeddings;
  /// Multiplies the token embeddings.
  float embedding_scale = 1;
  /// Tokens for other modalities, which get the embedding of `placeholder_embedding_id`.
  std::vector<TokenId> placeholder_ids;
  TokenId placeholder_embedding_id = 0;
  /// If false, every token has type 0.
  bool reads_type_ids = true;
  /// If not -1, positions start at `padding_id + 1`, and that token has position `padding_id`.
  TokenId padding_id = -1;
  /// [RelativePositionBias::kBucketCount, head_count], or absent.
  Tensor relative_position_bias;
  std::optional<NormWeights> embedding_norm;
  std::vector<LayerWeights> layers;
  /// These two apply to each token after the last layer.
  std::optional<NormWeights> final_norm;
  std::optional<WeightAndBias> final_proj;
  /// Owns the bytes of the tensors.
  std::shared_ptr<const void> storage;
  /// The files that the tensors point into.
  std::vector<std::shared_ptr<const FileSnapshot>> snapshots;

  size_t get_output_size() const { return final_proj ? final_proj->weight.rows : hidden_size; }
  TokenId get_embedding_id(TokenId id) const {
    return std::ranges::count(placeholder_ids, id) > 0 ? placeholder_embedding_id : id;
  }
  size_t get_first_position() const { return padding_id + 1; }
  /// `position_ids` is [ids.size()].
  void compute_position_ids(std::span<const TokenId> ids, uint32_t* position_ids) const;

  /// Frees the memory of the linear weights of `layers[index]`, unless a later layer shares them. A
  /// back end that may read them again, as the GPU's does after an f16 overflow, must not call it.
  void evict_layer_weights(size_t index) const;

  /// Rejects a token id or type id that is outside its embedding table.
  void check_ids(const TokenBatch& batch) const;
};

/// The configuration of a BERT layer: full attention without RoPE, and GELU without a gate.
LayerConfig make_bert_layer_config(size_t hidden_size, size_t head_count, size_t intermediate_size);

}  // namespace gnomon::encoder
