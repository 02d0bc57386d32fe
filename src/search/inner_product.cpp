#include "search/inner_product.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/inner_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "search/score-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::search::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using gnomon::HWY_NAMESPACE::accumulate_score_term;

template <bool kIsL2>
HWY_INLINE double sum_terms(const float* a, const float* b, size_t dimension) {
  constexpr hn::ScalableTag<double> kDoubleTag;
  constexpr hn::Rebind<float, decltype(kDoubleTag)> kFloatTag;
  constexpr size_t kDoubleLaneCount = hn::MaxLanes(kDoubleTag);
  hn::Vec<decltype(kDoubleTag)> sums[kAccumulatorCount / kDoubleLaneCount];
  for (auto& sum : sums) sum = hn::Zero(kDoubleTag);
  size_t i = 0;
  for (; i + kAccumulatorCount <= dimension; i += kAccumulatorCount) {
#pragma GCC unroll 16
    for (size_t v = 0; v < kAccumulatorCount / kDoubleLaneCount; ++v) {
      sums[v] = accumulate_score_term<kIsL2>(
          hn::PromoteTo(kDoubleTag, hn::LoadU(kFloatTag, a + i + v * kDoubleLaneCount)),
          hn::PromoteTo(kDoubleTag, hn::LoadU(kFloatTag, b + i + v * kDoubleLaneCount)), sums[v]);
    }
  }
  double accumulators[kAccumulatorCount];
  for (size_t v = 0; v < kAccumulatorCount / kDoubleLaneCount; ++v)
    hn::StoreU(sums[v], kDoubleTag, accumulators + v * kDoubleLaneCount);
  for (; i < dimension; ++i) {
    const double difference = static_cast<double>(a[i]) - b[i];
    accumulators[i % kAccumulatorCount] +=
        kIsL2 ? -(difference * difference) : static_cast<double>(a[i]) * b[i];
  }
#pragma GCC unroll 5
  for (size_t stride = kAccumulatorCount / 2; stride > 0; stride /= 2) {
    for (size_t j = 0; j < stride; ++j) accumulators[j] += accumulators[j + stride];
  }
  return accumulators[0];
}

double sum_products(const float* a, const float* b, size_t dimension) {
  return sum_terms<false>(a, b, dimension);
}

double sum_negated_squared_differences(const float* a, const float* b, size_t dimension) {
  return sum_terms<true>(a, b, dimension);
}

void divide_by_norm(const float* vector, size_t dimension, double norm, float* output) {
  for (size_t i = 0; i < dimension; ++i) output[i] = static_cast<float>(vector[i] / norm);
}

}  // namespace
}  // namespace gnomon::search::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon::search {

HWY_EXPORT(sum_products);
HWY_EXPORT(sum_negated_squared_differences);
HWY_EXPORT(divide_by_norm);

double compute_inner_product(const float* a, const float* b, size_t dimension) {
  return HWY_DYNAMIC_DISPATCH(sum_products)(a, b, dimension);
}

double compute_exact_score(Metric metric, const float* a, const float* b, size_t dimension) {
  return metric == Metric::kL2
             ? HWY_DYNAMIC_DISPATCH(sum_negated_squared_differences)(a, b, dimension)
             : compute_inner_product(a, b, dimension);
}

void throw_non_finite(std::string_view label, size_t index) {
  throw_error<InvalidArgument>("{} {} contains NaN or infinity", label, index);
}

void preprocess_vector(const float* vector, size_t dimension, Metric metric, float* output,
                       std::string_view label, size_t index) {
  // Squares of floats cannot overflow a double, so this is finite if and only if `vector` is.
  const double squared_norm = compute_inner_product(vector, vector, dimension);
  if (!std::isfinite(squared_norm)) throw_non_finite(label, index);
  if (metric == Metric::kCosine && squared_norm > 0) {
    HWY_DYNAMIC_DISPATCH(divide_by_norm)(vector, dimension, std::sqrt(squared_norm), output);
  } else if (output != vector) {
    std::copy_n(vector, dimension, output);
  }
}

}  // namespace gnomon::search
#endif
