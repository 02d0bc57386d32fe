#include "encoder/pooling.h"

#include <algorithm>

#include "encoder/cpu/output_head.h"

namespace gnomon {

Matrix pool(MatrixView states, size_t text_count, std::span<const int32_t> attention_mask,
            const PoolOptions& options) {
  const size_t length = text_count > 0 ? states.rows() / text_count : 0;
  if (length * text_count != states.rows()) {
    throw_error<InvalidArgument>("states has {} rows, which is not a multiple of {} texts",
                                 states.rows(), text_count);
  }
  if (!attention_mask.empty() && attention_mask.size() != states.rows()) {
    throw_error<InvalidArgument>(
        "attention_mask has {} values; expected 0, or one value for each token ({})",
        attention_mask.size(), states.rows());
  }
  const size_t hidden_size = states.columns();
  Matrix vectors(text_count, hidden_size);
  std::vector<float> unmasked_states;
  for (size_t text = 0; text < text_count; ++text) {
    unmasked_states.clear();
    size_t token_count = 0;
    for (size_t token = text * length; token < (text + 1) * length; ++token) {
      if (!attention_mask.empty() && attention_mask[token] == 0) continue;
      unmasked_states.insert(unmasked_states.end(), states.row(token).begin(),
                             states.row(token).end());
      ++token_count;
    }
    encoder::pool_hidden_states({{options.mode}}, unmasked_states.data(), token_count, hidden_size,
                                hidden_size, vectors.row(text).data());
    if (!all_finite(unmasked_states) || !all_finite(vectors.row(text))) {
      throw_error<InvalidArgument>("the hidden states of text {} contain or sum to NaN or infinity",
                                   text);
    }
    if (options.normalize) encoder::cpu::normalize_vector(vectors.row(text));
  }
  return vectors;
}

Matrix truncate_embeddings(MatrixView vectors, size_t dimension, bool normalize) {
  if (dimension == 0 || dimension > vectors.columns()) {
    throw_error<InvalidArgument>("dimension is {}, but must be from 1 to {}", dimension,
                                 vectors.columns());
  }
  Matrix truncated(vectors.rows(), dimension);
  for (size_t row = 0; row < vectors.rows(); ++row) {
    std::ranges::copy(vectors.row(row).first(dimension), truncated.row(row).begin());
    if (normalize) encoder::cpu::normalize_vector(truncated.row(row));
  }
  return truncated;
}

}  // namespace gnomon
