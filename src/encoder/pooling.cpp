#include "encoder/pooling.h"

#include <algorithm>

#include "encoder/pooling_accumulator.h"

gnomon::PoolingMode gnomon::parse_pooling(std::string_view name) {
  return parse_enum(encoder::kPoolingNames, "pooling", name);
}

namespace gnomon::encoder {

void pool_hidden_states(const Pooling& pooling, const float* states, size_t token_count,
                        size_t stride, size_t hidden_size, float* output) {
  for (size_t token = 0; pooling.modes.empty() && token < token_count; ++token)
    std::copy_n(states + token * stride, hidden_size, output + token * hidden_size);
  std::vector<PoolingAccumulator> columns;
  for (const PoolingMode mode : pooling.modes) {
    columns.assign(hidden_size, PoolingAccumulator(mode));
    const auto [begin, end] = get_pooled_range(mode, pooling.skipped_token_count, token_count);
    for (size_t token = begin; token < end; ++token) {
      for (size_t i = 0; i < hidden_size; ++i) columns[i].add(states[token * stride + i], token);
    }
    output = std::ranges::transform(columns, output, &PoolingAccumulator::get_result).out;
  }
}

}  // namespace gnomon::encoder
