#pragma once

#include <vector>

#include "tokenizer/sequence_encoder.h"

namespace gnomon::tokenizer {

struct OverflowWindows {
  EncodedSequences sequences;
  /// [window_count + 1], into `sequences`.
  std::vector<size_t> offsets = {0};
  /// [window_count]
  std::vector<size_t> text_indices;
};

/// Divides each of `texts` and `pairs`, which are untruncated and have no special tokens, into
/// windows that share `stride` tokens. `pairs` is empty for single texts. Throws InvalidArgument if
/// the windows could have `max_id_count` ids or more.
OverflowWindows split_into_windows(const SequenceEncoder& encoder, const TokenBatch& texts,
                                   const TokenBatch& pairs, size_t stride, Side truncation_side,
                                   size_t max_id_count);

}  // namespace gnomon::tokenizer
