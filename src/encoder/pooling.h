#pragma once

#include <cstddef>
#include <vector>

#include "core/enum_names.h"
#include "gnomon/pooling.h"
#include "gnomon/tokens.h"

namespace gnomon::encoder {

/// In the order in which sentence-transformers concatenates the modes of its `pooling_mode_*`
/// flags.
inline constexpr EnumNames<PoolingMode, 6> kPoolingNames = {
    {{"cls", PoolingMode::kFirst},
     {"max", PoolingMode::kMax},
     {"mean", PoolingMode::kMean},
     {"mean_sqrt_len_tokens", PoolingMode::kMeanSqrtLength},
     {"weightedmean", PoolingMode::kWeightedMean},
     {"lasttoken", PoolingMode::kLast}}};

struct Pooling {
  /// Their results are concatenated. With no mode, the output has a row for each token.
  std::vector<PoolingMode> modes = {PoolingMode::kMean};
  /// The number of leading tokens to exclude, which are the prompt's.
  size_t skipped_token_count = 0;

  /// The first output row, of hidden_size values, of sequence `index`, which can be `batch.size()`.
  size_t get_output_row(const TokenBatch& batch, size_t index) const {
    return modes.empty() ? batch.offsets[index] : index * modes.size();
  }
};

/// `states` is [token_count, hidden_size] with a row stride of `stride`, and `output` is
/// [modes.size(), hidden_size]. With no tokens the output is zero. With no mode it is a copy of
/// `states`.
void pool_hidden_states(const Pooling& pooling, const float* states, size_t token_count,
                        size_t stride, size_t hidden_size, float* output);

}  // namespace gnomon::encoder
