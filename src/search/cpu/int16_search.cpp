// Quantizes the rows to int16 for one call, and estimates all scores of a query with one GEMM
// before it selects any. The error bound is under 0.1% of the product of the norms at typical
// dimensions, so few more than k rows are scored exactly. ErrorBound applies with a zero centroid.

#include "search/cpu/int16_search.h"

#include <hwy/contrib/sort/vqsort.h>

#include <bit>
#include <numeric>

#include "core/parallel.h"
#include "search/float_mode.h"
#include "search/host_segment.h"
#include "search/matrix_slice.h"
#include "search/quantization/error_bound.h"
#include "search/top_k.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/cpu/int16_search.cpp"
#include <hwy/foreach_target.h>

#include "search/cpu/exact_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using search::ErrorBound;
using search::Hit;
using search::HostSegment;
using search::ResultHandler;

constexpr size_t kInt16TileQueryCount = 6;
constexpr size_t kInt16TileVectorCount = 2;
constexpr size_t kInt16PanelRowCount = kInt16TileVectorCount * kLanes;
constexpr size_t kMaxBlockQueryCount = 8 * kInt16TileQueryCount;
/// Each vector is scaled to this L2 norm, so a code fits in int16 and a dot product in int32.
constexpr double kCodeNorm = 32767;
/// The threshold is the k-th largest of the maxima of this many groups of rows per hit.
constexpr size_t kGroupsPerHit = 6;

/// A block of queries scores its candidates in chunks of rows with this many values, which stay in
/// the L2 cache.
constexpr size_t kChunkValueCount = size_t{1} << 16;

/// A pair is a 32-bit word with the codes of two consecutive columns.
size_t get_padded_pair_count(size_t dimension) { return round_up(dimension, kLanes) / 2; }

struct Int16Factors {
  float scale;
  /// The vector's own term of a score: `centroid_dot` in the derivation of ErrorBound.
  double bias;
};

/// Faster than compute_inner_product, since it converts each value once.
double compute_squared_norm(const float* vector, size_t dimension) {
  F64 sums[4] = {hn::Zero(kF64), hn::Zero(kF64), hn::Zero(kF64), hn::Zero(kF64)};
  size_t i = 0;
  while (i + std::size(sums) * kF64LaneCount <= dimension) {
#pragma GCC unroll 4
    for (F64& sum : sums) {
      const F64 values = hn::PromoteTo(kF64, hn::LoadU(kHalfF32, vector + i));
      sum = hn::MulAdd(values, values, sum);
      i += kF64LaneCount;
    }
  }
  double total = hn::ReduceSum(kF64, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  for (; i < dimension; ++i) total += double{vector[i]} * vector[i];
  return total;
}

/// `pairs` is [get_padded_pair_count(dimension)].
Int16Factors quantize_to_int16(Metric metric, const float* vector, size_t dimension,
                               int32_t* pairs) {
  constexpr double kMinNorm = 1e-30;  // Keeps the scale and its reciprocal in the normal range.
  const double squared_norm = compute_squared_norm(vector, dimension);
  const auto scale = static_cast<float>(std::max(std::sqrt(squared_norm), kMinNorm) / kCodeNorm);
  const hn::Rebind<int16_t, decltype(kI32)> int16_tag;
  const F32 inverse_scale = hn::Set(kF32, 1 / scale);
  for (size_t i = 0; i < dimension; i += kLanes) {
    const F32 values = load_bounded(vector, i, dimension);
    hn::StoreU(hn::DemoteTo(int16_tag, hn::NearestInt(hn::Mul(values, inverse_scale))), int16_tag,
               reinterpret_cast<int16_t*>(pairs) + i);
  }
  return {scale, metric == Metric::kL2 ? -squared_norm : 0};
}

/// The eligible rows of all segments. The arrays of factors and codes are padded to whole panels.
struct Int16Rows {
  Int16Rows(const search::SegmentViews& views, const ResultHandler& results, size_t thread_count)
      : metric(views[0].segment->metric()),
        dimension(views[0].segment->dimension()),
        pair_count(get_padded_pair_count(dimension)),
        ids(list_ids(views)),
        is_quantized(2 * results.k < ids.size() || std::isfinite(results.min_score)),
        scales(is_quantized ? round_up(ids.size(), kInt16PanelRowCount) : 0),
        biases(scales.size(), -HUGE_VALF),
        codes(scales.size() * pair_count) {
    for (const search::SegmentView& view : views) {
      const auto& segment = static_cast<const HostSegment&>(*view.segment);
      const std::vector<uint32_t> rows = view.list_rows();
      segment.load_rows(rows);
      for (const uint32_t row : rows) values.push_back(segment.get_row(row));
    }
    if (!is_quantized) return;
    constexpr size_t kRowsPerTask = 512;
    parallel_for_blocks(ids.size(), kRowsPerTask, thread_count,
                        [&](IndexRange block, size_t /*worker*/)
                            HWY_ATTR { quantize_rows(block); });
    max_norm = std::ranges::max(scales) * (kCodeNorm + 1);
  }

  void quantize_rows(IndexRange block) {
    const search::FloatModeGuard float_mode;
    std::vector<int32_t> pairs(pair_count);
    for (size_t row = block.begin; row < block.end; ++row) {
      const Int16Factors factors = quantize_to_int16(metric, values[row], dimension, pairs.data());
      scales[row] = factors.scale;
      biases[row] = static_cast<float>(factors.bias);
      const size_t lane = row % kInt16PanelRowCount;
      int32_t* row_codes = &codes[(row - lane) * pair_count + lane];
      for (size_t i = 0; i < pairs.size(); ++i) row_codes[i * kInt16PanelRowCount] = pairs[i];
    }
  }

  Metric metric;
  size_t dimension;
  size_t pair_count;
  std::vector<RowId> ids;
  /// False if k is so large that scoring every row exactly is faster.
  bool is_quantized;
  std::vector<const float*> values;
  std::vector<float> scales;
  std::vector<float> biases;
  /// [panel, pair, row in panel]
  AlignedArray<int32_t> codes;
  double max_norm = 0;
};

/// One thread's buffers.
class Int16Searcher {
 public:
  Int16Searcher(const Int16Rows& rows, size_t max_query_count, ResultHandler& results)
      : rows_(rows),
        results_(results),
        padded_row_count_(rows.scales.size()),
        query_codes_(max_query_count * rows.pair_count),
        dots_(max_query_count * padded_row_count_),
        upper_bounds_(padded_row_count_),
        group_maxima_(std::min(round_up(kGroupsPerHit * results.k, kLanes), padded_row_count_)),
        query_stride_(round_up(rows.dimension, search::kAccumulatorCount)),
        packed_queries_(max_query_count * query_stride_),
        candidates_(max_query_count),
        hits_(max_query_count) {}

  void search_block(MatrixView queries, IndexRange block) {
    for (std::vector<Hit>& hits : hits_) hits.clear();
    const MatrixView block_queries = search::slice_rows(queries, block);
    if (rows_.is_quantized) {
      find_candidates(block_queries);
      score_candidates(block_queries);
    } else {
      score_all_rows(block_queries);
    }
    for (size_t i = 0; i < block.size(); ++i)
      results_.set_hits(block.begin + i, search::sort_top_k(hits_[i], results_.k));
  }

 private:
  void find_candidates(MatrixView queries) {
    Int16Factors factors[kMaxBlockQueryCount];
    for (size_t i = 0; i < queries.rows(); ++i) {
      factors[i] = quantize_to_int16(rows_.metric, queries.row(i).data(), rows_.dimension,
                                     &query_codes_[i * rows_.pair_count]);
    }
    for (size_t row = 0; row < padded_row_count_; row += kInt16PanelRowCount) {
      for (size_t i = 0; i < queries.rows(); i += kInt16TileQueryCount) multiply_tile(i, row);
    }
    for (size_t i = 0; i < queries.rows(); ++i)
      select_candidates(factors[i], &dots_[i * padded_row_count_], candidates_[i]);
  }

  HWY_NOINLINE void multiply_tile(size_t first_query, size_t row) {
    const size_t pair_count = rows_.pair_count;
    const size_t stride = padded_row_count_;
    const int32_t* query_codes = &query_codes_[first_query * pair_count];
    const int32_t* row_codes = &rows_.codes[row * pair_count];
    int32_t* dots = &dots_[first_query * stride + row];
    run_microkernel<kInt16TileQueryCount, kInt16TileVectorCount>(
        kI32, pair_count,
        [&](size_t q, size_t k)
            GNOMON_INLINE_LAMBDA { return hn::Set(kI32, query_codes[q * pair_count + k]); },
        [&](size_t v, size_t k) GNOMON_INLINE_LAMBDA {
          return hn::Load(kI32, row_codes + k * kInt16PanelRowCount + v * kLanes);
        },
        [](I32 a, I32 b, I32 sum)
            GNOMON_INLINE_LAMBDA { return multiply_accumulate_int16(a, b, sum); },
        [&](size_t q, size_t v, I32 sum)
            GNOMON_INLINE_LAMBDA { hn::Store(sum, kI32, dots + q * stride + v * kLanes); });
  }

  /// Sets `candidates` to the rows whose upper bound reaches the k-th largest lower bound.
  void select_candidates(const Int16Factors& query, const int32_t* dots,
                         std::vector<uint32_t>& candidates) {
    // In units of a vector's scale. It covers the float rounding of the scaled values.
    const double code_error_norm = 0.51 * std::sqrt(static_cast<double>(rows_.dimension));
    const ErrorBound bound(rows_.metric, query.scale * (kCodeNorm + 1),
                           query.scale * code_error_norm, 0, rows_.max_norm);
    candidates.clear();
    if (!bound.is_finite) {
      for (uint32_t row = 0; row < rows_.ids.size(); ++row) candidates.push_back(row);
      return;
    }
    const F32 query_scale =
        hn::Set(kF32, query.scale * ErrorBound::get_product_weight(rows_.metric));
    const F32 margin =
        hn::Set(kF32, static_cast<float>(bound.error_weight * code_error_norm +
                                         bound.norm_weight * (kCodeNorm + code_error_norm)));
    std::ranges::fill(group_maxima_, -HUGE_VALF);
    for (size_t row = 0, group = 0; row < padded_row_count_; row += kLanes, group += kLanes) {
      if (group == group_maxima_.size()) group = 0;
      const F32 product = hn::Mul(hn::ConvertTo(kF32, hn::Load(kI32, dots + row)), query_scale);
      const F32 scale = hn::LoadU(kF32, &rows_.scales[row]);
      const F32 bias = hn::LoadU(kF32, &rows_.biases[row]);
      hn::StoreU(hn::MulAdd(hn::Add(product, margin), scale, bias), kF32, &upper_bounds_[row]);
      const F32 lower_bound = hn::MulAdd(hn::Sub(product, margin), scale, bias);
      hn::StoreU(hn::Max(lower_bound, hn::LoadU(kF32, &group_maxima_[group])), kF32,
                 &group_maxima_[group]);
    }
    if (results_.k == 1) {
      group_maxima_[0] = std::ranges::max(group_maxima_);
    } else {
      hwy::VQSelect(group_maxima_.data(), group_maxima_.size(), results_.k - 1,
                    hwy::SortDescending());
    }
    const double min_score = std::max<double>(
        results_.min_score, group_maxima_[results_.k - 1] + query.bias - bound.absolute_error);
    const F32 cutoff =
        hn::Set(kF32, bound.compute_cutoff(search::compute_tie_threshold(min_score), query.bias));
    for (size_t first_row = 0; first_row < padded_row_count_; first_row += 64) {
      uint64_t mask = 0;
      for (size_t i = 0; i < std::min<size_t>(64, padded_row_count_ - first_row); i += kLanes)
        mask |=
            hn::BitsFromMask(kF32, hn::Ge(hn::LoadU(kF32, &upper_bounds_[first_row + i]), cutoff))
            << i;
      for (; mask != 0; mask &= mask - 1) {
        if (const size_t row = first_row + std::countr_zero(mask); row < rows_.ids.size())
          candidates.push_back(row);
      }
    }
  }

  /// Returns the packed query, which stays valid until `slot` is reused.
  const double* pack_query(std::span<const float> query, size_t slot) {
    double* packed_query = &packed_queries_[slot * query_stride_];
    pack_f64_query(query.data(), query.size(), packed_query);
    return packed_query;
  }

  void add_hit(std::vector<Hit>& hits, uint32_t row, double score) const {
    hits.push_back(Hit::encode(search::round_score(score), rows_.ids[row]));
  }

  /// Appends the exact hits of up to kRowCount `rows` to each of up to kQueryCount `hit_lists`.
  template <size_t kRowCount, size_t kQueryCount>
  HWY_INLINE void score_rows(std::span<const uint32_t> rows,
                             const double* const (&queries)[kQueryCount],
                             std::span<std::vector<Hit>> hit_lists) {
    const float* values[kRowCount];
    for (size_t r = 0; r < kRowCount; ++r)
      values[r] = rows_.values[rows[std::min(r, rows.size() - 1)]];
    double scores[kQueryCount * kRowCount];
    score_f64_tile(rows_.metric, values, queries, rows_.dimension, scores);
    for (size_t q = 0; q < hit_lists.size(); ++q) {
      for (size_t r = 0; r < std::min(kRowCount, rows.size()); ++r)
        add_hit(hit_lists[q], rows[r], scores[q * kRowCount + r]);
    }
  }

  void score_all_rows(MatrixView queries) {
    std::vector<uint32_t>& rows = candidates_[0];
    rows.resize(rows_.ids.size());
    std::iota(rows.begin(), rows.end(), 0);
    for (size_t first_query = 0; first_query < queries.rows(); first_query += kF64TileQueryCount) {
      const size_t query_count = std::min(kF64TileQueryCount, queries.rows() - first_query);
      const double* packed_queries[kF64TileQueryCount];
      for (size_t q = 0; q < kF64TileQueryCount; ++q)
        packed_queries[q] =
            q < query_count ? pack_query(queries.row(first_query + q), q) : packed_queries[0];
      for (size_t i = 0; i < rows.size(); i += kF64TileRowCount)
        score_rows<kF64TileRowCount>(std::span(rows).subspan(i), packed_queries,
                                     std::span(hits_).subspan(first_query, query_count));
    }
  }

  void score_candidates(MatrixView queries) {
    constexpr size_t kRowsPerTile = 4;
    const size_t chunk_size = ceil_div(kChunkValueCount, rows_.dimension);
    const double* packed_queries[kMaxBlockQueryCount] = {};
    for (size_t chunk_begin = 0; chunk_begin < rows_.ids.size(); chunk_begin += chunk_size) {
      for (size_t q = 0; q < queries.rows(); ++q) {
        while (hits_[q].size() < candidates_[q].size()) {
          const auto rows = std::span(candidates_[q]).subspan(hits_[q].size());
          if (rows[0] >= chunk_begin + chunk_size) break;
          if (rows.size() <= kRowsPerTile / 2) {
            add_hit(hits_[q], rows[0],
                    search::compute_exact_score(rows_.metric, rows_.values[rows[0]],
                                                queries.row(q).data(), rows_.dimension));
            continue;
          }
          // With one chunk, all queries reuse one slot, which stays in the L1 cache.
          if (packed_queries[q] == nullptr)
            packed_queries[q] = pack_query(queries.row(q), rows_.ids.size() <= chunk_size ? 0 : q);
          score_rows<kRowsPerTile, 1>(rows, {packed_queries[q]}, {&hits_[q], 1});
        }
      }
    }
  }

  const Int16Rows& rows_;
  ResultHandler& results_;
  size_t padded_row_count_;
  /// [query, pair]
  AlignedArray<int32_t> query_codes_;
  /// [query, padded row]
  AlignedArray<int32_t> dots_;
  std::vector<float> upper_bounds_;
  std::vector<float> group_maxima_;
  size_t query_stride_;
  /// [query, query_stride_]
  AlignedArray<double> packed_queries_;
  // Indexed by query. The candidates are ascending rows.
  std::vector<std::vector<uint32_t>> candidates_;
  std::vector<std::vector<Hit>> hits_;
};

void search_with_int16_codes(const search::SegmentViews& views, MatrixView queries,
                             size_t thread_count, ResultHandler& results) {
  // In multiplications. Less work does not amortize the overhead of another thread.
  constexpr size_t kMinWorkPerThread = size_t{1} << 19;
  thread_count = std::clamp<size_t>(count_rows(views) * queries.values().size() / kMinWorkPerThread,
                                    1, thread_count);
  const Int16Rows rows(views, results, thread_count);
  const size_t block_size = std::min(
      round_up(ceil_div(queries.rows(), thread_count), kInt16TileQueryCount), kMaxBlockQueryCount);
  std::vector<std::optional<Int16Searcher>> searchers(thread_count);
  parallel_for_blocks(queries.rows(), block_size, thread_count,
                      [&](IndexRange block, size_t worker) HWY_ATTR {
                        results.poll_callbacks(worker == 0);
                        const search::FloatModeGuard float_mode;
                        if (!searchers[worker])
                          searchers[worker].emplace(rows, block_size, results);
                        searchers[worker]->search_block(queries, block);
                      });
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(search_with_int16_codes);

bool search::is_int16_search_faster(size_t row_count, size_t dimension, size_t query_count,
                                    const ResultHandler& results) {
  // With a threshold, the int8 scan prunes from its first row.
  const size_t k = std::isfinite(results.min_score) ? 0 : results.k;
  constexpr size_t kMinQueryCount = 4;
  constexpr size_t kMaxValueCount = size_t{1} << 24;
  constexpr size_t kMaxRowCount = size_t{1} << 15;
  // With a greater k that is also most of the rows, the rows must be scored in cached blocks.
  constexpr size_t kMaxUnselectiveK = 512;
  // Costs, in units of the extra time that one int16 estimate takes over an int8 estimate.
  constexpr size_t kRowQuantizationCost = 100;
  constexpr size_t kInt8CostPerQuery = 1024;
  constexpr size_t kInt8CostPerHit = 64;
  return query_count >= kMinQueryCount &&
         row_count <= std::min(kMaxRowCount, kMaxValueCount / dimension) &&
         k <= std::max(kMaxUnselectiveK, row_count / 2) &&
         row_count + row_count * kRowQuantizationCost / query_count <=
             kInt8CostPerQuery + kInt8CostPerHit * k;
}

void search::run_int16_search(const SegmentViews& views, MatrixView queries, size_t thread_count,
                              ResultHandler& results) {
  HWY_DYNAMIC_DISPATCH(search_with_int16_codes)(views, queries, thread_count, results);
}

}  // namespace gnomon
#endif
