#include "encoder/relative_position_bias.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

namespace gnomon::encoder {

RelativePositionBias::RelativePositionBias(const Transformer& model, size_t padding)
    : max_distance(model.max_sequence_length + padding) {
  if (model.relative_position_bias.rows == 0 || model.layers.empty()) return;
  const size_t head_count = model.relative_position_bias.columns;
  const float scale = 1 / model.layers[0].config.attention.scale;
  values.resize(head_count * 2 * max_distance);
  std::vector<float> bucket_values(head_count);
  for (size_t i = 0; i < 2 * max_distance; ++i) {
    model.relative_position_bias.read_row(get_bucket(static_cast<ptrdiff_t>(max_distance - i)),
                                          bucket_values.data());
    for (size_t head = 0; head < head_count; ++head)
      values[head * 2 * max_distance + i] = scale * bucket_values[head];
  }
}

size_t RelativePositionBias::get_bucket(ptrdiff_t distance) {
  // Each direction has 8 buckets for exact distances, and 8 that grow by sqrt(2) up to 128.
  constexpr size_t kExactCount = 8;
  const auto magnitude = static_cast<size_t>(std::abs(distance));
  const size_t log_bucket = std::bit_width(magnitude * magnitude / (kExactCount * kExactCount)) - 1;
  const size_t bucket =
      magnitude < kExactCount ? magnitude : kExactCount + std::min(log_bucket, kExactCount - 1);
  return bucket + (distance > 0 ? kBucketCount / 2 : 0);
}

}  // namespace gnomon::encoder
