#pragma once

#include <cmath>
#include <cstddef>

#include "core/host_device.h"
#include "gnomon/pooling.h"

/// The definition of each pooling mode, for every device.
namespace gnomon::encoder {

struct TokenRange {
  size_t begin;
  size_t end;
};

/// The tokens that `mode` reads.
GNOMON_HOST_DEVICE inline TokenRange get_pooled_range(PoolingMode mode, size_t skipped_token_count,
                                                      size_t token_count) {
  if (skipped_token_count >= token_count) return {0, 0};
  return {mode == PoolingMode::kLast ? token_count - 1 : skipped_token_count,
          mode == PoolingMode::kFirst ? skipped_token_count + 1 : token_count};
}

/// Pools one column. With no tokens the result is 0. NaN propagates.
class PoolingAccumulator {
 public:
  GNOMON_HOST_DEVICE explicit PoolingAccumulator(PoolingMode mode) : mode_(mode) {}

  GNOMON_HOST_DEVICE void add(float value, size_t token_index) {
    const float weight = mode_ == PoolingMode::kWeightedMean
                             ? static_cast<float>(static_cast<int>(token_index) + 1)
                             : 1.0F;
    const bool is_new_max = weight_sum_ == 0 || value > value_ || std::isnan(value);
    value_ = mode_ != PoolingMode::kMax ? value_ + weight * value : is_new_max ? value : value_;
    weight_sum_ += weight;
  }

  GNOMON_HOST_DEVICE float get_result() const {
    if (mode_ == PoolingMode::kMax || weight_sum_ == 0) return value_;
    return value_ / (mode_ == PoolingMode::kMeanSqrtLength ? sqrtf(weight_sum_) : weight_sum_);
  }

 private:
  PoolingMode mode_;
  float value_ = 0;
  float weight_sum_ = 0;
};

}  // namespace gnomon::encoder
