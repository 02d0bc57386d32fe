// The int8 scan: a GEMM with the threshold test fused into its epilogue, so no score matrix is
// written to memory. A tile has one query per tile row and one database row per SIMD lane. A single
// query is bound by memory bandwidth over the codes, and a batch by multiply throughput.

#include "search/cpu/quantized_scan.h"

#include <bit>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/cpu/quantized_scan.cpp"
#include <hwy/foreach_target.h>

#include "kernels/amx-inl.h"
#include "kernels/int8_microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using search::QuantizedQuery;
using search::QuantizedVectors;
using search::ScanParams;
using search::ScanQuery;

/// Matches `KernelSet::search_gemm` on this target.
constexpr bool kUsesAcc16 = kTargetUsesAcc16;
constexpr size_t kMicroPanelRowCount = QuantizedVectors::kMicroPanelRowCount;
constexpr size_t kScanTileQueryCount = 6;
constexpr size_t kScanTileVectorCount = kTileVectorCount;
constexpr size_t kMinPrefetchDistance = 1024;  // In quads.
/// The fine codes cannot separate the rows of a tight cluster. Once they have pruned no row of this
/// many consecutive vectors, they refine only one tile in kRefinementInterval.
constexpr size_t kMinUnprunedCount = 8;
constexpr size_t kRefinementInterval = 32;

template <size_t kQueryCount, size_t kVectorCount, class LoadQuery, class LoadRows, class Epilogue>
HWY_INLINE void multiply_codes(size_t quad_count, const LoadQuery& load_query,
                               const LoadRows& load_rows, const Epilogue& epilogue) {
  if constexpr (kUsesAcc16) {
    run_int8_microkernel_acc16<kQueryCount, kVectorCount, true>(quad_count, load_query, load_rows,
                                                                epilogue);
  } else {
    run_int8_microkernel_acc32<kQueryCount, kVectorCount, true>(quad_count, load_query, load_rows,
                                                                epilogue);
  }
}

HWY_INLINE const int32_t* get_row_codes(const ScanParams& params, size_t row) {
  return reinterpret_cast<const int32_t*>(params.vectors.arrays.codes.data()) +
         params.vectors.get_code_offset(row);
}

HWY_INLINE F32 load_factor(const ScanParams& params, size_t row, QuantizedVectors::Factor factor) {
  return hn::LoadU(kF32, params.vectors.arrays.factors.data() +
                             QuantizedVectors::get_factor_offset(row, factor));
}

HWY_INLINE F32 apply_query_scale(I32 dots, const QuantizedQuery::Level& level) {
  if constexpr (kAcc32ZeroPoint == 0)
    dots = hn::Sub(dots, hn::Set(kI32, level.zero_point_correction));
  return hn::Mul(hn::ConvertTo(kF32, dots), hn::Set(kF32, level.scale));
}

/// Returns `base` plus each row's error bound, without `bound.absolute_error`.
HWY_INLINE F32 add_error_margin(const ScanParams& params, size_t row,
                                const search::ErrorBound& bound, F32 base) {
  return hn::MulAdd(hn::Set(kF32, bound.error_weight),
                    load_factor(params, row, QuantizedVectors::kErrorNorm),
                    hn::MulAdd(hn::Set(kF32, bound.norm_weight),
                               load_factor(params, row, QuantizedVectors::kNorm), base));
}

HWY_INLINE F32 compute_coarse_upper_bound(const ScanParams& params, size_t row,
                                          const QuantizedQuery& quantized, I32 dots) {
  return hn::MulAdd(apply_query_scale(dots, quantized.coarse),
                    load_factor(params, row, QuantizedVectors::kScale),
                    add_error_margin(params, row, quantized.coarse.bound,
                                     load_factor(params, row, QuantizedVectors::kCentroidDot)));
}

/// Returns a mask of the rows whose coarse upper bound is at least `limit`. `dots` is
/// [kVectorCount * kLanes].
template <size_t kVectorCount>
HWY_INLINE uint64_t compare_tile(const ScanParams& params, size_t row,
                                 const QuantizedQuery& quantized, const int32_t* dots,
                                 float limit) {
  uint64_t tile_mask = 0;
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectorCount; ++v) {
    const F32 upper_bound = compute_coarse_upper_bound(params, row + v * kLanes, quantized,
                                                       hn::Load(kI32, dots + v * kLanes));
    tile_mask |= hn::BitsFromMask(kF32, hn::Ge(upper_bound, hn::Set(kF32, limit))) << v * kLanes;
  }
  return tile_mask;
}

/// Returns the integer dot products of one query with one SIMD vector of rows. `query_codes` is
/// [quad_count], and `row_codes` is [quad_count, kMicroPanelRowCount].
HWY_INLINE I32 multiply_single_query(const int32_t* query_codes, const int32_t* row_codes,
                                     size_t quad_count) {
  const hn::Repartition<int16_t, decltype(kI32)> int16_tag;
  I32 sums[kAcc16StepCount] = {hn::Zero(kI32), hn::Zero(kI32), hn::Zero(kI32), hn::Zero(kI32)};
  for (size_t quad = 0; quad < quad_count; quad += kAcc16StepCount) {
    auto int16_sums = hn::Zero(int16_tag);
#pragma GCC unroll 4
    for (size_t i = 0; i < kAcc16StepCount; ++i) {
      const I32 row_quads = hn::LoadU(kI32, row_codes + (quad + i) * kMicroPanelRowCount);
      const I32 query_quads = hn::Set(kI32, query_codes[quad + i]);
      if constexpr (kUsesAcc16) {
        int16_sums =
            hn::Add(int16_sums, hn::SatWidenMulPairwiseAdd(int16_tag, cast_to_uint8(row_quads),
                                                           cast_to_int8(query_quads)));
      } else {
        sums[i] = multiply_accumulate_int8(row_quads, query_quads, sums[i]);
      }
    }
    if (kUsesAcc16)
      sums[0] = hn::Add(sums[0], hn::WidenMulPairwiseAdd(kI32, int16_sums, hn::Set(int16_tag, 1)));
  }
  return hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
}

/// Tightens the bounds of the rows in `lane_mask` with the query's fine codes, and passes those
/// that still reach the cutoff to the collector, or defers them. The row codes are in cache, so
/// this costs less than one exact score.
HWY_INLINE void refine_candidates(const ScanParams& params, size_t query_index, size_t row,
                                  I32 coarse_dots, uint64_t lane_mask) {
  ScanQuery& query = params.queries[query_index];
  const QuantizedQuery& quantized = query.quantized;
  const I32 fine_dots =
      multiply_single_query(params.fine_codes + query_index * params.code_stride,
                            get_row_codes(params, row), params.vectors.quad_count());
  const F32 estimate = hn::MulAdd(hn::Add(apply_query_scale(coarse_dots, quantized.coarse),
                                          apply_query_scale(fine_dots, quantized.fine)),
                                  load_factor(params, row, QuantizedVectors::kScale),
                                  load_factor(params, row, QuantizedVectors::kCentroidDot));
  const F32 margin = add_error_margin(params, row, quantized.fine.bound, hn::Zero(kF32));
  const uint64_t kept_mask =
      hn::BitsFromMask(kF32, hn::Ge(hn::Add(estimate, margin), hn::Set(kF32, query.cutoff)));
  query.unpruned_count = (lane_mask & ~kept_mask) == 0 ? query.unpruned_count + 1 : 0;
  lane_mask &= kept_mask;
  if (lane_mask == 0) return;
  float estimates[kLanes];
  float margins[kLanes];
  float coarse_upper_bounds[kLanes];
  hn::StoreU(estimate, kF32, estimates);
  hn::StoreU(margin, kF32, margins);
  hn::StoreU(compute_coarse_upper_bound(params, row, quantized, coarse_dots), kF32,
             coarse_upper_bounds);
  for (; lane_mask != 0; lane_mask &= lane_mask - 1, ++query.candidate_count) {
    const size_t lane = std::countr_zero(lane_mask);
    const double estimated_score = quantized.centroid_dot + estimates[lane];
    const double max_error = quantized.coarse.bound.absolute_error + margins[lane];
    const double lower_bound = estimated_score - params.error_bound_scale * max_error;
    if (auto& deferred = query.deferred_rows;
        deferred &&
        (!params.uses_lower_bounds || lower_bound <= query.collector->kth_lower_bound())) {
      deferred->add_rows(row + lane, 1, estimates[lane] + margins[lane]);
      deferred->coarse_limit = std::max(
          deferred->coarse_limit,
          coarse_upper_bounds[lane] + FLT_EPSILON * std::abs(coarse_upper_bounds[lane]) + FLT_MIN);
    } else {
      query.collector->add_candidate(params.segment, row + lane, lower_bound,
                                     estimated_score + max_error);
    }
  }
  query.update_cutoff(params.min_id);
}

/// Defers or refines the rows in `tile_mask`. `dots` is [kVectorCount * kLanes].
template <size_t kVectorCount>
HWY_NOINLINE void process_candidates(const ScanParams& params, size_t query_index, size_t row,
                                     const int32_t* dots, uint64_t tile_mask) {
  if (row >= params.end_row) return;
  if (params.row_mask != nullptr) tile_mask &= params.row_mask->words[row / 64] >> row % 64;
  if (params.end_row - row < 64) tile_mask &= (uint64_t{1} << (params.end_row - row)) - 1;
  ScanQuery& query = params.queries[query_index];
  if (auto& deferred = query.deferred_rows; deferred && tile_mask != 0 &&
                                            query.unpruned_count >= kMinUnprunedCount &&
                                            ++deferred->tile_count % kRefinementInterval != 0) {
    // A row with a higher bound than any deferred row may raise the threshold, so it is refined.
    const uint64_t deferred_mask =
        tile_mask &
        ~compare_tile<kVectorCount>(params, row, query.quantized, dots, deferred->coarse_limit);
    deferred->add_rows(row, deferred_mask, deferred->coarse_limit);
    query.candidate_count += std::popcount(deferred_mask);
    tile_mask &= ~deferred_mask;
  }
  for (size_t v = 0; tile_mask != 0; ++v, tile_mask >>= kLanes) {
    if (const uint64_t lane_mask = tile_mask & ((uint64_t{1} << kLanes) - 1); lane_mask != 0)
      refine_candidates(params, query_index, row + v * kLanes, hn::Load(kI32, dots + v * kLanes),
                        lane_mask);
  }
}

/// Processes the rows of a tile whose coarse upper bound reaches their query's cutoff. `dots` is
/// [query_count, kVectorCount * kLanes].
template <size_t kVectorCount>
HWY_INLINE void filter_tile(const ScanParams& params, size_t first_query, size_t query_count,
                            size_t row, const int32_t* dots) {
  for (size_t query_index = first_query; query_index < first_query + query_count;
       ++query_index, dots += kVectorCount * kLanes) {
    const ScanQuery& query = params.queries[query_index];
    const uint64_t tile_mask =
        compare_tile<kVectorCount>(params, row, query.quantized, dots, query.cutoff);
    if (HWY_UNLIKELY(tile_mask != 0))
      process_candidates<kVectorCount>(params, query_index, row, dots, tile_mask);
  }
}

/// Scans kScanTileVectorCount * kLanes rows for kQueryCount queries. kPrefetch is set for the first
/// tile of queries, which is the one that reads the row codes from memory.
template <size_t kQueryCount, bool kPrefetch>
HWY_NOINLINE void scan_tile(const ScanParams& params, size_t first_query, size_t row) {
  const size_t quad_count = params.vectors.quad_count();
  const size_t stride = params.code_stride;
  const int32_t* query_codes = params.coarse_codes + first_query * stride;
  const int32_t* row_codes = get_row_codes(params, row);
  const size_t prefetch_distance =
      std::max(kMinPrefetchDistance,
               kLanes == 16 ? kScanTileVectorCount * kMicroPanelRowCount * quad_count : 0);
  if (kPrefetch) {
    const float* factors = params.vectors.arrays.factors.data() +
                           QuantizedVectors::get_factor_offset(
                               row + QuantizedVectors::kPanelRowCount, QuantizedVectors::kScale);
    for (size_t i = 0; i < QuantizedVectors::kFactorCount * kScanTileVectorCount * kLanes;
         i += kMicroPanelRowCount)
      __builtin_prefetch(factors + i);
  }
  HWY_ALIGN int32_t dots[kQueryCount * kScanTileVectorCount * kLanes];
  multiply_codes<kQueryCount, kScanTileVectorCount>(
      quad_count,
      [&](size_t q, size_t k)
          GNOMON_INLINE_LAMBDA { return hn::Set(kI32, query_codes[q * stride + k]); },
      [&](size_t v, size_t k) GNOMON_INLINE_LAMBDA {
        const int32_t* cache_line =
            row_codes + (v * kLanes / kMicroPanelRowCount * quad_count + k) * kMicroPanelRowCount;
        if (kPrefetch && v * kLanes % kMicroPanelRowCount == 0)
          __builtin_prefetch(cache_line + prefetch_distance, 0, 2);
        return hn::LoadU(kI32, cache_line + v * kLanes % kMicroPanelRowCount);
      },
      [&](size_t q, size_t v, I32 sum) GNOMON_INLINE_LAMBDA {
        hn::Store(sum, kI32, dots + (q * kScanTileVectorCount + v) * kLanes);
      });
  filter_tile<kScanTileVectorCount>(params, first_query, kQueryCount, row, dots);
}

HWY_INLINE bool has_eligible_row(const ScanParams& params, size_t row, size_t row_count) {
  return params.row_mask == nullptr ||
         (row < params.end_row &&
          (params.row_mask->words[row / 64] >> row % 64 << (64 - row_count)) != 0);
}

/// Software-pipelined: each tile is filtered while AMX multiplies the next one.
void scan_rows_with_amx(const ScanParams& params) {
  using amx::kBlockSize;
  const AmxScope amx_scope;
  HWY_ALIGN int32_t dots[kBlockSize * kBlockSize];
  const size_t quad_count = params.vectors.quad_count();
  const size_t query_count = params.queries.size();
  // The origin of the tile in `dots`, which has not been filtered yet.
  size_t pending_query = query_count;
  size_t pending_row = 0;
  const auto filter_pending = [&](size_t begin, size_t end) GNOMON_INLINE_LAMBDA {
    const size_t query = std::min(query_count, pending_query + begin);
    filter_tile<kBlockSize / kLanes>(params, query, std::min(query_count - query, end - begin),
                                     pending_row, dots + begin * kBlockSize);
  };
  // The prefetch of the next rows' codes is spread evenly over the query tiles.
  const size_t prefetch_line_count = ceil_div(kBlockSize, ceil_div(query_count, kBlockSize));
  for (size_t row = params.begin_row; row < params.end_row; row += kBlockSize) {
    if (!has_eligible_row(params, row, kBlockSize)) continue;
    const int32_t* codes = get_row_codes(params, row);
    const int32_t* prefetch_address = codes + kBlockSize * quad_count;
    for (size_t first_query = 0; first_query < query_count; first_query += kBlockSize) {
      amx_scope.multiply<amx::InputType::kS8U8>(
          {params.coarse_codes + first_query * params.code_stride, params.code_stride, codes,
           quad_count, dots, kBlockSize},
          [&](size_t begin, size_t end) GNOMON_INLINE_LAMBDA {
            for (size_t line = 0; line < prefetch_line_count;
                 ++line, prefetch_address += kMicroPanelRowCount)
              __builtin_prefetch(prefetch_address, 0, 2);
            filter_pending(begin, end);
          });
      pending_query = first_query;
      pending_row = row;
    }
  }
  filter_pending(0, kBlockSize);
}

void scan_rows(GemmKernel kernel, const ScanParams& params) {
  const size_t query_count = params.queries.size();
  if (kTargetSupportsAmx && query_count > kScanTileQueryCount &&
      params.vectors.quad_count() >= amx::kTileSize && kernel == GemmKernel::kAmxInt8)
    return scan_rows_with_amx(params);
  const size_t tile_count = ceil_div(query_count, kScanTileQueryCount);
  for (size_t row = params.begin_row; row < params.end_row; row += kScanTileVectorCount * kLanes) {
    if (!has_eligible_row(params, row, kScanTileVectorCount * kLanes)) continue;
    for (size_t tile = 0, first_query = 0; tile < tile_count; ++tile) {
      dispatch_constant<kScanTileQueryCount>(
          ceil_div(query_count - first_query, tile_count - tile), [&](auto tile_size) HWY_ATTR {
            (tile == 0 ? scan_tile<tile_size, true>
                       : scan_tile<tile_size, false>)(params, first_query, row);
            first_query += tile_size;
          });
    }
  }
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(scan_rows);

void search::run_quantized_scan(const ScanParams& params) {
  HWY_DYNAMIC_DISPATCH(scan_rows)(get_kernels().search_gemm, params);
}

}  // namespace gnomon
#endif
