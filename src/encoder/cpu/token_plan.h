#pragma once

#include <span>
#include <vector>

#include "core/parallel.h"
#include "encoder/pooling.h"
#include "encoder/transformer.h"

namespace gnomon::encoder::cpu {

/// The number of leading tokens that the sequences have in common, and that need to be computed
/// only for the first of them. It is 0 unless the model is causal.
size_t count_shared_tokens(const Transformer& model, const TokenBatch& batch, IndexRange sequences,
                           const Pooling& pooling);

/// Which tokens of a micro-batch each layer computes. The others cannot affect the output: with CLS
/// pooling, for example, the last layer needs one token, and a windowed layer before it few more.
class TokenPlan {
 public:
  TokenPlan(const Transformer& model, const TokenBatch& batch, IndexRange sequences,
            const Pooling& pooling);

  /// The positions whose input to layer `layer_index` is computed. For `layers.size()`, they are
  /// those that pooling reads. `sequence` indexes the micro-batch.
  IndexRange get_positions(size_t layer_index, size_t sequence) const {
    return positions_[layer_index * sequence_count_ + sequence];
  }
  /// Later sequences copy the keys and values of this many tokens from sequence 0.
  size_t get_shared_token_count() const { return shared_token_count_; }

 private:
  size_t sequence_count_;
  size_t shared_token_count_;
  /// [layer_count + 1, sequence_count]
  std::vector<IndexRange> positions_;
};

}  // namespace gnomon::encoder::cpu
