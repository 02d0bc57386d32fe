#pragma once

#include <cstddef>
#include <vector>

#include "encoder/transformer.h"

namespace gnomon::encoder {

/// MPNet's attention bias, expanded from buckets to one value for each distance.
struct RelativePositionBias {
  static constexpr size_t kBucketCount = 32;

  /// Kernels can read `padding` positions past the ends of a sequence.
  RelativePositionBias(const Transformer& model, size_t padding);

  /// `distance` is the key's position minus the query's.
  static size_t get_bucket(ptrdiff_t distance);

  /// Indexed by the query's position minus the key's. Null if the model has no such bias.
  const float* get_head_bias(size_t head) const {
    return values.empty() ? nullptr : &values[(2 * head + 1) * max_distance];
  }

  size_t max_distance;
  /// [head_count, 2 * max_distance], multiplied by sqrt(head_dim), since the kernels add it before
  /// they scale the scores.
  std::vector<float> values;
};

}  // namespace gnomon::encoder
