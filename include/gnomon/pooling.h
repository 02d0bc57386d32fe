#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "gnomon/export.h"
#include "gnomon/matrix.h"

namespace gnomon {

/// The reduction of a sequence's hidden states to one vector.
enum class PoolingMode { kFirst, kMax, kMean, kMeanSqrtLength, kWeightedMean, kLast };

/// Parses sentence-transformers' names, in enumerator order: "cls", "max", "mean",
/// "mean_sqrt_len_tokens", "weightedmean" or "lasttoken". Throws InvalidArgument otherwise.
GNOMON_API PoolingMode parse_pooling(std::string_view name);

struct PoolOptions {
  PoolingMode mode = PoolingMode::kMean;
  /// Whether to L2-normalize the pooled vectors.
  bool normalize = true;
};

/// Pools padded hidden states, and returns [text_count, hidden_size].
///   states:         [text_count * sequence_length, hidden_size], one text after another.
///   attention_mask: [text_count, sequence_length], 0 for padding; empty if there is no padding.
/// Throws InvalidArgument for a shape mismatch, or a non-finite unmasked state or result.
GNOMON_API Matrix pool(MatrixView states, size_t text_count,
                       std::span<const int32_t> attention_mask = {},
                       const PoolOptions& options = {});

/// Returns the first `dimension` columns of `vectors`, as for a Matryoshka model. With `normalize`,
/// each row is then L2-normalized. Throws InvalidArgument unless 1 <= dimension <= columns.
GNOMON_API Matrix truncate_embeddings(MatrixView vectors, size_t dimension, bool normalize);

}  // namespace gnomon
