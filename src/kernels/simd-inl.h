// Vector types and helpers that all Highway kernels share.

// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_KERNELS_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_KERNELS_SIMD_INL_H
#undef GNOMON_KERNELS_SIMD_INL_H
#else
#define GNOMON_KERNELS_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <type_traits>

#define GNOMON_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
using F32 = hn::Vec<hn::ScalableTag<float>>;
using I32 = hn::Vec<hn::ScalableTag<int32_t>>;
inline constexpr size_t kLanes = hn::MaxLanes(kF32);
/// Adding this to a float puts the nearest integer in the low mantissa bits.
inline constexpr float kRoundingShift = 0x1.8p23F;
inline constexpr bool kTargetHasAvx512Vnni = HWY_TARGET == HWY_AVX3_DL;
/// Whether int8 kernels accumulate in int16: see int8_quantization.h.
inline constexpr bool kTargetUsesAcc16 = HWY_ARCH_X86 && !kTargetHasAvx512Vnni;
/// The width of a register tile of six rows, in vectors.
inline constexpr size_t kTileVectorCount = HWY_ARCH_ARM_A64 || kLanes == 16 ? 4 : 2;

/// Calls `function(std::integral_constant<size_t, min(value, kMax)>)`. `value` must be positive.
template <size_t kMax, class Function>
HWY_INLINE void dispatch_constant(size_t value, const Function& function) {
  if (value >= kMax) {
    function(std::integral_constant<size_t, kMax>());
  } else if constexpr (kMax > 1) {
    dispatch_constant<kMax - 1>(value, function);
  }
}

/// Loads from `values + offset` at any alignment. Lanes at or past `values + size` are zero.
HWY_INLINE F32 load_bounded(const float* values, size_t offset, size_t size) {
  if (HWY_LIKELY(offset + kLanes <= size)) return hn::LoadU(kF32, values + offset);
  return offset < size ? hn::LoadN(kF32, values + offset, size - offset) : hn::Zero(kF32);
}

/// Stores the lanes that fall before `values + size`. `offset` must be below `size`.
HWY_INLINE void store_bounded(F32 vector, float* values, size_t offset, size_t size) {
  HWY_LIKELY(offset + kLanes <= size) ? hn::StoreU(vector, kF32, values + offset)
                                      : hn::StoreN(vector, kF32, values + offset, size - offset);
}

/// An optimization barrier. Without it GCC reassociates integer accumulators, keeps each in two
/// vector types, and spills them.
template <class V>
HWY_INLINE V pin_to_register(V vector) {
#if HWY_ARCH_X86
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
