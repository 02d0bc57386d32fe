// The epilogue of the integer GEMMs.

// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_KERNELS_PANEL_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_KERNELS_PANEL_GEMM_INL_H
#undef GNOMON_KERNELS_PANEL_GEMM_INL_H
#else
#define GNOMON_KERNELS_PANEL_GEMM_INL_H
#endif

#include "kernels/panel_gemm.h"
#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

/// Dequantizes `sums`, and stores them at (`row`, `column`) of C.
template <bool kHasOffsets>
HWY_INLINE void store_dequantized(const PanelGemmParams& params, size_t row, size_t column,
                                  I32 sums) {
  const F32 scale =
      hn::Mul(hn::Set(kF32, params.a_scales[row]), hn::Load(kF32, params.b_scales + column));
  F32 addend = hn::Load(kF32, params.bias + column);
  if constexpr (kHasOffsets)
    addend = hn::MulAdd(hn::Set(kF32, params.a_offsets[row]),
                        hn::Load(kF32, params.b_sums + column), addend);
  hn::Store(hn::MulAdd(hn::ConvertTo(kF32, sums), scale, addend), kF32,
            params.c + row * params.c_stride + column);
}

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
