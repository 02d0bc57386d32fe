// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_ENCODER_EXP2_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_ENCODER_EXP2_INL_H
#undef GNOMON_ENCODER_EXP2_INL_H
#else
#define GNOMON_ENCODER_EXP2_INL_H
#endif

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

/// Horner's method. The coefficients are in order of increasing degree.
template <class... Coefficients>
HWY_INLINE F32 evaluate_polynomial(F32 x, float constant, Coefficients... coefficients) {
  if constexpr (sizeof...(coefficients) == 0) {
    return hn::Set(kF32, constant);
  } else {
    return hn::MulAdd(evaluate_polynomial(x, coefficients...), x, hn::Set(kF32, constant));
  }
}

/// 2^x for x from -126 to 0, with a relative error below 2e-7, or 8e-5 with kLowPrecision.
/// Highway's Exp2 takes twice as long, since it covers the whole range.
template <bool kLowPrecision = false>
HWY_INLINE F32 compute_exp2(F32 x) {
  const F32 shifted = hn::Add(x, hn::Set(kF32, kRoundingShift));
  const F32 fraction = hn::Sub(x, hn::Sub(shifted, hn::Set(kF32, kRoundingShift)));
  const F32 power =
      kLowPrecision
          ? evaluate_polynomial(fraction, 0.999928066F, 0.693260982F, 0.242611164F, 0.0551716907F)
          : evaluate_polynomial(fraction, 1.0F, 0.693146978F, 0.24022242F, 0.0555073376F,
                                0.00967151798F, 0.00132647423F);
  return hn::BitCast(
      kF32, hn::Add(hn::BitCast(kI32, power), hn::ShiftLeft<23>(hn::BitCast(kI32, shifted))));
}

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
