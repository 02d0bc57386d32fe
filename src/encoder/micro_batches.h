#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "gnomon/tokens.h"

namespace gnomon::encoder {

/// Returns the index of the first sequence of each micro-batch, followed by `batch.size()`. Only a
/// micro-batch of one sequence can exceed `max_token_count`.
inline std::vector<size_t> split_into_micro_batches(const TokenBatch& batch, size_t max_token_count,
                                                    size_t max_sequence_count = SIZE_MAX) {
  std::vector<size_t> batch_offsets = {0};
  for (size_t end = 1; end <= batch.size(); ++end) {
    if (end == batch.size() || end - batch_offsets.back() == max_sequence_count ||
        batch.offsets[end + 1] - batch.offsets[batch_offsets.back()] > max_token_count) {
      batch_offsets.push_back(end);
    }
  }
  return batch_offsets;
}

}  // namespace gnomon::encoder
