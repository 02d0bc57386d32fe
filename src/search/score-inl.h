// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_SEARCH_SCORE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_SEARCH_SCORE_INL_H
#undef GNOMON_SEARCH_SCORE_INL_H
#else
#define GNOMON_SEARCH_SCORE_INL_H
#endif

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

/// Adds one term of an exact score to each double lane of `sum`, as kAccumulatorCount specifies.
template <bool kIsL2, class V>
HWY_INLINE V accumulate_score_term(V a, V b, V sum) {
  if constexpr (kIsL2) {
    const V difference = hn::Sub(a, b);
    return hn::Sub(sum, hn::Mul(difference, difference));
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
