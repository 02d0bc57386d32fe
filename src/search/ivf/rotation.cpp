// Each round is a permutation, random sign flips, and Hadamard transforms of 16 values.

#include "search/ivf/rotation.h"

#include <algorithm>

#include "search/kmeans/training.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/ivf/rotation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

/// All arrays are [size]. `output` is viewed as [16, size / 16], and each column is transformed.
void apply_rotation_round(const float* __restrict input, const uint32_t* permutation,
                          const float* signs, size_t size, float* __restrict output) {
  constexpr size_t kOrder = 16;
  constexpr hn::CappedTag<float, 8> kTag;
#pragma GCC unroll 8
  for (size_t i = 0; i < size; ++i) output[i] = input[permutation[i]];
  const size_t stride = size / kOrder;
  for (size_t column = 0; column < stride; column += hn::Lanes(kTag)) {
    hn::Vec<decltype(kTag)> values[kOrder];
#pragma GCC unroll 16
    for (size_t i = 0; i < kOrder; ++i) {
      values[i] = hn::Mul(hn::LoadU(kTag, output + i * stride + column),
                          hn::LoadU(kTag, signs + i * stride + column));
    }
#pragma GCC unroll 4
    for (size_t distance = 1; distance < kOrder; distance *= 2) {
#pragma GCC unroll 16
      for (size_t i = 0; i < kOrder; ++i) {
        if ((i & distance) != 0) continue;
        const auto difference = hn::Sub(values[i], values[i + distance]);
        values[i] = hn::Add(values[i], values[i + distance]);
        values[i + distance] = difference;
      }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kOrder; ++i) hn::StoreU(values[i], kTag, output + i * stride + column);
  }
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(apply_rotation_round);

namespace search::ivf {

Rotation::Rotation(size_t size) : size_(size) {
  std::mt19937_64 generator(size);
  for (size_t round = 0; round < kRoundCount; ++round) {
    for (const size_t index : sample_indices(size, size, generator)) {
      permutations_.push_back(index);
      // The magnitude normalizes the Hadamard transform.
      signs_.push_back(generator() % 2 == 0 ? 0.25F : -0.25F);
    }
  }
}

void Rotation::apply(std::span<const float> vector, float* output) const {
  static_assert(kRoundCount % 2 == 1, "the last round must write to output");
  thread_local std::vector<float> buffer;
  buffer.resize(size_);
  std::fill(std::ranges::copy(vector, buffer.begin()).out, buffer.end(), 0.0F);
  float* input = buffer.data();
  for (size_t round = 0; round < kRoundCount; ++round, std::swap(input, output)) {
    HWY_DYNAMIC_DISPATCH(apply_rotation_round)(input, &permutations_[round * size_],
                                               &signs_[round * size_], size_, output);
  }
}

}  // namespace search::ivf
}  // namespace gnomon
#endif
