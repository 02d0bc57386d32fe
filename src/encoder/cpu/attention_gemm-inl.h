// The GEMMs of attention, in three input types. Each packs values into 32-bit steps. A step of two
// values pairs each with the one kLanes further on, so that packing needs no shuffle. B is
// [micro-panel, step, lane], where a micro-panel is one vector wide.

// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_ENCODER_ATTENTION_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_ENCODER_ATTENTION_GEMM_INL_H
#undef GNOMON_ENCODER_ATTENTION_GEMM_INL_H
#else
#define GNOMON_ENCODER_ATTENTION_GEMM_INL_H
#endif

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/amx-inl.h"
#include "kernels/microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

HWY_INLINE I32 combine_halves(I32 low, I32 high) {
  const hn::Repartition<uint16_t, decltype(kI32)> uint16_tag;
  return hn::BitCast(kI32,
                     hn::OddEven(hn::BitCast(uint16_tag, high), hn::BitCast(uint16_tag, low)));
}

template <class Derived>
struct SimdAttentionGemm {
  static constexpr size_t kRows = 6;
  static constexpr size_t kScoreTermCount = 1;

  static HWY_INLINE F32 compute_residual(F32 /*value*/) { return hn::Zero(kF32); }

  static size_t count_steps(size_t depth) {
    constexpr size_t kGroupSize = Derived::kValuesPerStep * kLanes;
    return depth / kGroupSize * kLanes + std::min(depth % kGroupSize, kLanes);
  }

  HWY_INLINE void multiply(const BlockGemmParams& params, size_t row_count,
                           size_t panel_count) const {
    dispatch_constant<kRows>(
        row_count, [&](auto tile_rows) HWY_ATTR { compute_rows<tile_rows>(params, panel_count); });
  }

 private:
  friend Derived;
  SimdAttentionGemm() = default;

  template <size_t kTileRows>
  static HWY_NOINLINE void compute_rows(const BlockGemmParams& shared_params, size_t panel_count) {
    constexpr size_t kPanels = kLanes == 16 ? 4 : 2;
    const BlockGemmParams params = shared_params;
    for (size_t panel = 0; panel < panel_count; panel += kPanels) {
      dispatch_constant<kPanels>(panel_count - panel, [&](auto tile_panels) GNOMON_INLINE_LAMBDA {
        compute_tile<kTileRows, tile_panels>(params, panel);
      });
    }
  }

  template <size_t kTileRows, size_t kTilePanels>
  static HWY_INLINE void compute_tile(const BlockGemmParams& params, size_t panel) {
    const int32_t* b = params.b + panel * params.b_stride * kLanes;
    run_microkernel<kTileRows, kTilePanels>(
        kI32, params.step_count,
        [&](size_t r, size_t k)
            GNOMON_INLINE_LAMBDA { return hn::Set(kI32, params.a[r * params.a_stride + k]); },
        [&](size_t v, size_t k)
            GNOMON_INLINE_LAMBDA { return hn::Load(kI32, b + (v * params.b_stride + k) * kLanes); },
        [](I32 a, I32 b, I32 sum)
            GNOMON_INLINE_LAMBDA { return Derived::multiply_accumulate(a, b, sum); },
        [&](size_t r, size_t v, I32 sum) GNOMON_INLINE_LAMBDA {
          hn::Store(sum, kI32, params.c + r * params.c_stride + (panel + v) * kLanes);
        });
  }
};

struct F32AttentionGemm : SimdAttentionGemm<F32AttentionGemm> {
  static constexpr size_t kValuesPerStep = 1;
  static constexpr float kTargetNorm = 0;

  static HWY_INLINE I32 pack_step(F32 value, F32 /*second*/) { return hn::BitCast(kI32, value); }
  static HWY_INLINE F32 to_float(I32 sum) { return hn::BitCast(kF32, sum); }
  static HWY_INLINE I32 multiply_accumulate(I32 a, I32 b, I32 sum) {
    return hn::BitCast(kI32, hn::MulAdd(to_float(a), to_float(b), to_float(sum)));
  }
};

struct Int16AttentionGemm : SimdAttentionGemm<Int16AttentionGemm> {
  static constexpr size_t kValuesPerStep = 2;
  /// Vectors are scaled to this L2 norm, so that values fit in int16 and sums in int32.
  static constexpr float kTargetNorm = 32700;

  static HWY_INLINE I32 pack_step(F32 first, F32 second) {
    const auto round = [](F32 x) GNOMON_INLINE_LAMBDA {
      return hn::BitCast(kI32, hn::Add(x, hn::Set(kF32, kRoundingShift)));
    };
    return combine_halves(round(first), hn::ShiftLeft<16>(round(second)));
  }
  static HWY_INLINE F32 to_float(I32 sum) { return hn::ConvertTo(kF32, sum); }
  static HWY_INLINE I32 multiply_accumulate(I32 a, I32 b, I32 sum) {
    return multiply_accumulate_int16(a, b, sum);
  }
};

/// Requires kLanes == amx::kTileSize. It computes whole 32 x 32 blocks, also past the last row and
/// micro-panel.
template <bool kIsCompensated>
class Bf16AttentionGemm {
 public:
  static constexpr size_t kRows = amx::kBlockSize;
  static constexpr size_t kValuesPerStep = 2;
  static constexpr float kTargetNorm = 0;
  /// Scores can be large and close together, and with 8 bits e5 misses the default precision's
  /// accuracy target. The rounding residuals of the queries and of the keys therefore add a term
  /// each.
  static constexpr size_t kScoreTermCount = kIsCompensated ? 3 : 1;

  static size_t count_steps(size_t depth) {
    return ceil_div(depth, amx::kBlockSize) * amx::kTileSize;
  }
  static HWY_INLINE I32 pack_step(F32 first, F32 second) {
    return combine_halves(hn::ShiftRight<16>(round(first)), round(second));
  }
  static HWY_INLINE F32 compute_residual(F32 value) {
    return hn::Sub(value, to_float(hn::And(round(value), hn::Set(kI32, ~0xFFFF))));
  }
  static HWY_INLINE F32 to_float(I32 sum) { return hn::BitCast(kF32, sum); }

  HWY_INLINE void multiply(BlockGemmParams params, size_t /*row_count*/, size_t panel_count) const {
    for (size_t panel = 0; panel < panel_count; panel += 2) {
      amx_scope_.multiply<amx::InputType::kBf16>(params, [](size_t, size_t) {});
      params.b += params.b_stride * amx::kBlockSize;
      params.c += amx::kBlockSize;
    }
  }

 private:
  /// The bf16 value is in the high 16 bits.
  static HWY_INLINE I32 round(F32 value) {
    return hn::Add(hn::BitCast(kI32, value), hn::Set(kI32, 0x8000));
  }

  AmxScope amx_scope_;
};

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
