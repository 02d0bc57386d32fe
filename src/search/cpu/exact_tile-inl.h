// Exact scores as a GEMM in double. A SIMD vector holds consecutive accumulators of one score, as
// in compute_exact_score, so the f32 rows need no packing. A tile of rows and queries fills the
// registers, so it takes one pass over the columns for each vector of accumulators.

// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_SEARCH_CPU_EXACT_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_SEARCH_CPU_EXACT_TILE_INL_H
#undef GNOMON_SEARCH_CPU_EXACT_TILE_INL_H
#else
#define GNOMON_SEARCH_CPU_EXACT_TILE_INL_H
#endif

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/microkernel-inl.h"
#include "search/score-inl.h"
#include "search/score.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<double> kF64;
inline constexpr hn::Rebind<float, decltype(kF64)> kHalfF32;
using F64 = hn::Vec<decltype(kF64)>;
inline constexpr size_t kF64LaneCount = hn::MaxLanes(kF64);
inline constexpr size_t kPassCount = search::kAccumulatorCount / kF64LaneCount;
/// The tile shape that reaches the FMA throughput.
inline constexpr size_t kF64TileRowCount = HWY_ARCH_X86 && kF64LaneCount < 8 ? 2 : 4;
inline constexpr size_t kF64TileQueryCount = 4;

/// Adds the upper half of the lanes to the lower half until one remains.
template <class D>
HWY_INLINE double reduce_lanes(D /*tag*/, hn::Vec<D> sums) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::GetLane(sums);
  } else {
    const hn::Half<D> half_tag;
    return reduce_lanes(half_tag,
                        hn::Add(hn::LowerHalf(half_tag, sums), hn::UpperHalf(half_tag, sums)));
  }
}

/// `output` is [kPassCount, depth, kF64LaneCount], where depth = ceil(dimension / 32). Columns past
/// `dimension` are zero.
HWY_INLINE void pack_f64_query(const float* query, size_t dimension, double* output) {
  for (size_t pass = 0; pass < kPassCount; ++pass) {
    for (size_t column = pass * kF64LaneCount;
         column < round_up(dimension, search::kAccumulatorCount);
         column += search::kAccumulatorCount, output += kF64LaneCount) {
      const auto values = column + kF64LaneCount <= dimension
                              ? hn::LoadU(kHalfF32, query + column)
                              : hn::LoadN(kHalfF32, query + std::min(column, dimension),
                                          dimension - std::min(column, dimension));
      hn::Store(hn::PromoteTo(kF64, values), kF64, output);
    }
  }
}

template <bool kIsL2, size_t kRowCount, size_t kQueryCount>
HWY_NOINLINE void run_f64_tile(const float* const* rows, const double* const* queries,
                               size_t dimension, double* scores) {
  constexpr size_t kTileSize = kRowCount * kQueryCount;
  const size_t depth = ceil_div(dimension, search::kAccumulatorCount);
  const size_t full_depth = dimension / search::kAccumulatorCount;
  const auto accumulate = [](F64 a, F64 b, F64 sum) GNOMON_INLINE_LAMBDA {
    return accumulate_score_term<kIsL2>(a, b, sum);
  };
  F64 pass_sums[kPassCount][kTileSize];
  for (size_t pass = 0; pass < kPassCount; ++pass) {
    const auto get_column = [&](size_t k) GNOMON_INLINE_LAMBDA {
      return k * search::kAccumulatorCount + pass * kF64LaneCount;
    };
    const auto load_query = [&](size_t q, size_t k) GNOMON_INLINE_LAMBDA {
      return hn::Load(kF64, queries[q] + (pass * depth + k) * kF64LaneCount);
    };
    const auto load_row = [&](size_t r, size_t k) GNOMON_INLINE_LAMBDA {
      return hn::PromoteTo(kF64, hn::LoadU(kHalfF32, rows[r] + get_column(k)));
    };
    const auto load_row_tail = [&](size_t r, size_t k) GNOMON_INLINE_LAMBDA {
      return hn::PromoteTo(kF64,
                           hn::LoadN(kHalfF32, rows[r] + get_column(k), dimension - get_column(k)));
    };
    F64 sums[kTileSize];
#pragma GCC unroll 16
    for (F64& sum : sums) sum = hn::Zero(kF64);
    for (size_t k = 0; k < full_depth; ++k)
      run_microkernel_step<kQueryCount, kRowCount>(k, load_query, load_row, accumulate, sums);
    if (get_column(full_depth) < dimension)
      run_microkernel_step<kQueryCount, kRowCount>(full_depth, load_query, load_row_tail,
                                                   accumulate, sums);
#pragma GCC unroll 16
    for (size_t i = 0; i < kTileSize; ++i) pass_sums[pass][i] = sums[i];
  }
  for (size_t i = 0; i < kTileSize; ++i) {
    F64 sums[kPassCount];
#pragma GCC unroll 32
    for (size_t pass = 0; pass < kPassCount; ++pass) sums[pass] = pass_sums[pass][i];
#pragma GCC unroll 5
    for (size_t stride = kPassCount / 2; stride > 0; stride /= 2) {
#pragma GCC unroll 16
      for (size_t pass = 0; pass < stride; ++pass)
        sums[pass] = hn::Add(sums[pass], sums[pass + stride]);
    }
    scores[i] = reduce_lanes(kF64, sums[0]);
  }
}

/// Computes unrounded exact scores. `queries` are packed, and `scores` is [kQueryCount, kRowCount].
template <size_t kRowCount, size_t kQueryCount>
HWY_INLINE void score_f64_tile(Metric metric, const float* const (&rows)[kRowCount],
                               const double* const (&queries)[kQueryCount], size_t dimension,
                               double* scores) {
  metric == Metric::kL2
      ? run_f64_tile<true, kRowCount, kQueryCount>(rows, queries, dimension, scores)
      : run_f64_tile<false, kRowCount, kQueryCount>(rows, queries, dimension, scores);
}

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
