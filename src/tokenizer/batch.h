#pragma once

#include <span>
#include <string_view>

#include "tokenizer/sequence_encoder.h"

namespace gnomon::tokenizer {

/// Encodes `texts` in parallel into one flat batch. `pairs` is empty or has the size of `texts`.
/// Error messages number the texts from `first_text_index`.
TokenBatch encode_batch(const SequenceEncoder& encoder, std::span<const std::string_view> texts,
                        std::span<const std::string_view> pairs, size_t thread_count,
                        size_t first_text_index = 0);

}  // namespace gnomon::tokenizer
