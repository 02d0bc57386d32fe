// GEMM on the vector units. Bound by multiply throughput. oneDNN has no int16 GEMM, and is not used
// on Arm.
//
// In int16, each row of A and column of B is scaled to a fixed L2 norm, so that by Cauchy-Schwarz
// no sum overflows int32. That keeps about 12 bits of each value, against 8 in bf16, and integer
// sums are exact in any order.
//
// Winograd's inner product replaces half of the multiplications with additions. With each vector
// split into halves,
//   a.b = (a0 + b1).(a1 + b0) - a0.a1 - b0.b1,
// where the last two terms are correction factors that depend on one operand each. It gives the
// same integers, a third faster on Zen 4 and later. int8 has no spare bit for the additions.

#include "core/arithmetic.h"
#include "kernels/packed_matrix.h"
#include "kernels/panel_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/int8_microkernel-inl.h"
#include "kernels/panel_gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

/// One step from each half of a vector.
struct StepPair {
  I32 first;
  I32 second;
};

[[maybe_unused]] HWY_INLINE I32 multiply_accumulate_winograd(StepPair a, StepPair b, I32 sum) {
  const auto add_int16 = [](I32 x, I32 y) GNOMON_INLINE_LAMBDA {
    const hn::Repartition<int16_t, decltype(kI32)> int16_tag;
    return hn::BitCast(kI32, hn::Add(hn::BitCast(int16_tag, x), hn::BitCast(int16_tag, y)));
  };
  return multiply_accumulate_int16(add_int16(a.first, b.second), add_int16(a.second, b.first), sum);
}

/// A tile's partition of the next columns' micro-panels of B, which are not in cache. Step k
/// prefetches element `offset + k * stride` of each. If one tile prefetched them all, it would be
/// bound by memory bandwidth.
struct PrefetchRange {
  size_t offset;
  size_t stride;
};

/// Writes kAcc32ZeroPoint times the sum of each of kVectors * kLanes columns of B, from `column`.
template <size_t kVectors>
void compute_zero_point_corrections(const PanelGemmParams& params, size_t column,
                                    int32_t* corrections) {
  constexpr size_t kWidth = PackedMatrix::kMicroPanelWidth;
  static_assert(kVectors * kLanes <= kWidth);
  const int32_t* b = params.b + column / kWidth * params.step_count * kWidth + column % kWidth;
  // A row of zeros in A gives the negated corrections.
  run_int8_microkernel_acc32<1, kVectors, false>(
      params.step_count,
      [](size_t /*r*/, size_t /*k*/) GNOMON_INLINE_LAMBDA { return hn::Zero(kI32); },
      [&](size_t v, size_t k)
          GNOMON_INLINE_LAMBDA { return hn::Load(kI32, b + k * kWidth + v * kLanes); },
      [&](size_t /*r*/, size_t v, I32 sum)
          GNOMON_INLINE_LAMBDA { hn::Store(hn::Neg(sum), kI32, corrections + v * kLanes); });
}

/// Computes the [kRows, kVectors * kLanes] tile of C at (`row`, `column`). `zero_point_corrections`
/// is [kVectors * kLanes], and is read only by kInt8Acc32 if kAcc32ZeroPoint is not 0.
template <GemmKernel kKernel, size_t kRows, size_t kVectors>
HWY_NOINLINE void compute_tile(const PanelGemmParams& params, size_t row, size_t column,
                               PrefetchRange prefetch, const int32_t* zero_point_corrections) {
  using enum GemmKernel;
  constexpr size_t kWidth = PackedMatrix::kMicroPanelWidth;
  const int32_t* a = params.a + row * params.a_stride;
  const size_t a_stride = params.a_stride;
  const size_t micro_panel_size = params.step_count * kWidth;
  const int32_t* b = params.b + column / kWidth * micro_panel_size + column % kWidth;
  const int32_t* next_b =
      b + ceil_div(kVectors * kLanes, kWidth) * micro_panel_size + prefetch.offset;
  const auto load_a = [&](size_t r, size_t k)
                          GNOMON_INLINE_LAMBDA { return hn::Set(kI32, a[r * a_stride + k]); };
  const auto load_b = [&](size_t v, size_t k) GNOMON_INLINE_LAMBDA {
    const size_t offset = v * kLanes / kWidth * micro_panel_size;
    if (v * kLanes % kWidth == 0) __builtin_prefetch(next_b + offset + k * prefetch.stride, 0, 2);
    return hn::Load(kI32, b + offset + k * kWidth + v * kLanes % kWidth);
  };
  const auto epilogue = [&, params](size_t r, size_t v, I32 sum) GNOMON_INLINE_LAMBDA {
    const size_t offset = column + v * kLanes;
    if constexpr (kKernel == kInt16Winograd) {
      sum = hn::Sub(hn::Sub(sum, hn::Set(kI32, params.a_corrections[row + r])),
                    hn::Load(kI32, params.b_corrections + offset));
    } else if constexpr (kKernel == kInt8Acc32 && kAcc32ZeroPoint != 0) {
      sum = hn::Add(sum, hn::Load(kI32, zero_point_corrections + v * kLanes));
    }
    store_dequantized<kKernel == kInt8Acc16 || kKernel == kInt8Acc32>(params, row + r, offset, sum);
  };
  if constexpr (kKernel == kSimdF32) {
    run_microkernel<kRows, kVectors>(
        kF32, params.step_count, load_a, load_b,
        [](I32 a_bits, I32 b_bits, F32 sum) GNOMON_INLINE_LAMBDA {
          return hn::MulAdd(hn::BitCast(kF32, a_bits), hn::BitCast(kF32, b_bits), sum);
        },
        [&](size_t r, size_t v, F32 sum) GNOMON_INLINE_LAMBDA {
          const size_t offset = column + v * kLanes;
          hn::Store(hn::Add(sum, hn::Load(kF32, params.bias + offset)), kF32,
                    params.c + (row + r) * params.c_stride + offset);
        });
  } else if constexpr (kKernel == kInt16) {
    run_microkernel<kRows, kVectors>(kI32, params.step_count, load_a, load_b,
                                     multiply_accumulate_int16, epilogue);
  } else if constexpr (kKernel == kInt16Winograd) {
    const size_t half_count = params.step_count / 2;
    const auto make_pair_loader = [&](const auto& load) GNOMON_INLINE_LAMBDA {
      return [&](size_t i, size_t k) GNOMON_INLINE_LAMBDA {
        return StepPair{pin_to_register(load(i, k)), pin_to_register(load(i, half_count + k))};
      };
    };
    run_microkernel<kRows, kVectors>(kI32, half_count, make_pair_loader(load_a),
                                     make_pair_loader(load_b), multiply_accumulate_winograd,
                                     epilogue);
  } else if constexpr (kKernel == kInt8Acc16) {
    run_int8_microkernel_acc16<kRows, kVectors, false>(params.step_count, load_a, load_b, epilogue);
  } else if constexpr (kKernel == kInt8ModularAcc16) {
    run_int8_microkernel_modular_acc16<kRows, kVectors>(params.step_count, load_a, load_b,
                                                        epilogue);
  } else {
    run_int8_microkernel_acc32<kRows, kVectors, false>(params.step_count, load_a, load_b, epilogue);
  }
}

template <GemmKernel kKernel>
HWY_INLINE void compute_panel(const PanelGemmParams& params) {
  constexpr size_t kWidth = PackedMatrix::kMicroPanelWidth;
  constexpr bool kIsWinograd = kKernel == GemmKernel::kInt16Winograd;
  constexpr size_t kRows = kIsWinograd ? 8 : 6;
  constexpr size_t kVectors = kIsWinograd ? 2 : kTileVectorCount;
  const size_t tile_count = ceil_div(params.row_count, kRows);
  const size_t prefetch_stride = ceil_div(kWidth, std::max<size_t>(tile_count, 1));
  for (size_t column = 0; column < params.column_count; column += kVectors * kLanes) {
    HWY_ALIGN int32_t zero_point_corrections[kWidth];
    if constexpr (kKernel == GemmKernel::kInt8Acc32 && kAcc32ZeroPoint != 0)
      compute_zero_point_corrections<kVectors>(params, column, zero_point_corrections);
    const auto compute_columns = [&](auto vectors) HWY_ATTR {
      // Rows are divided evenly, since a tile with few rows cannot saturate the multipliers.
      for (size_t tile = 0, row = 0; tile < tile_count; ++tile) {
        const size_t row_count = ceil_div(params.row_count - row, tile_count - tile);
        dispatch_constant<kRows>(row_count, [&](auto rows) HWY_ATTR {
          compute_tile<kKernel, rows, vectors>(
              params, row, column, {tile * prefetch_stride * params.step_count, prefetch_stride},
              zero_point_corrections);
          row += rows;
        });
      }
    };
    // Only a tile that is wider than a micro-panel can be partial.
    if constexpr (kVectors * kLanes > kWidth) {
      dispatch_constant<kVectors>((params.column_count - column) / kLanes, compute_columns);
    } else {
      compute_columns(std::integral_constant<size_t, kVectors>());
    }
  }
}

/// Each target compiles only the variants that it can use.
void run_simd_gemm_impl(GemmKernel kernel, const PanelGemmParams& params) {
  using enum GemmKernel;
  if constexpr (kTargetUsesAcc16) {
    if (kernel == kInt8Acc16) return compute_panel<kInt8Acc16>(params);
    if (kernel == kInt8ModularAcc16) return compute_panel<kInt8ModularAcc16>(params);
  } else {
    if (kernel == kInt8Acc16 || kernel == kInt8Acc32) return compute_panel<kInt8Acc32>(params);
  }
  if constexpr (kTargetHasAvx512Vnni) {
    if (kernel == kInt16Winograd) return compute_panel<kInt16Winograd>(params);
  } else if constexpr (!HWY_ARCH_X86) {
    if (kernel == kSimdF32) return compute_panel<kSimdF32>(params);
  }
  compute_panel<kInt16>(params);
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(run_simd_gemm_impl);

void run_simd_gemm(GemmKernel kernel, const PanelGemmParams& params) {
  HWY_DYNAMIC_DISPATCH(run_simd_gemm_impl)(kernel, params);
}

}  // namespace gnomon
#endif
