#pragma once

#include <cstddef>
#include <cstdint>

#include "core/arithmetic.h"
#include "search/hit.h"
#include "search/quantization/error_bound.h"

/// The GPU memory layout of a segment and of a query tile.
namespace gnomon::search::gpu {

/// Quantized rows are sorted by descending `centroid_dot`, so that a row block can share one set of
/// correction factors and still have a tight error bound. A row's index in that order is its
/// position.
inline constexpr int kBlockRowCount = 128;
/// Row codes are [row block, slice, kBlockRowCount, kSliceBytes], the operand layout of the tensor
/// cores. Query codes are [query group, slice, kGroupQueryCount, kSliceBytes].
inline constexpr int kSliceBytes = 16;
inline constexpr int kGroupQueryCount = 64;
/// A row's bytes per pipeline stage. Its codes are padded with zeros to a multiple of this.
inline constexpr int kStageRowBytes = 128;
/// For one query and one row block, a thread's accumulators cover this many rows.
inline constexpr int kRowsPerThread = 32;
/// A thread tests its rows in groups of this many.
inline constexpr int kRowsPerGroup = 8;
/// Larger dimensions use brute force, since ThresholdFilter needs three unused bits in an int32 dot
/// product.
inline constexpr size_t kMaxQuantizedDimension = 16384;
inline constexpr uint32_t kInvalidRow = UINT32_MAX;

/// f16 codes double the cost of a scan, and have an error bound that is 15 to 30 times tighter.
enum class CodeType { kInt8, kFloat16 };

/// Returns the size of one vector's codes, with padding.
inline int get_code_bytes(size_t dimension, CodeType code_type) {
  return static_cast<int>(
      round_up(dimension * (code_type == CodeType::kInt8 ? 1 : 2), kStageRowBytes));
}

/// [row_count, get_stride(dimension)], row-major. Each f32 row is padded with zeros to a multiple
/// of four values and followed by its id, so that one pointer addresses both.
struct PaddedRows {
  float* values;
  uint32_t row_count;
  int dimension;

  GNOMON_HOST_DEVICE static size_t get_id_offset(size_t dimension) {
    return (dimension + 3) / 4 * 4;
  }
  GNOMON_HOST_DEVICE static size_t get_stride(size_t dimension) {
    return get_id_offset(dimension) + 4;
  }
  GNOMON_HOST_DEVICE float* operator[](size_t row) const {
    return values + row * get_stride(dimension);
  }
};

/// The correction factors of a row block. All but `scale` are maxima over its rows.
struct alignas(16) BlockFactors {
  float scale;
  float norm;
  float error_norm;
  float max_centroid_dot;
};

struct SegmentNorms {
  double squared_centroid_norm;
  float max_residual_norm;
};

/// A segment's f32 rows and one scalar quantization of them.
struct QuantizedVectorsView {
  PaddedRows rows;
  Metric metric;
  CodeType code_type;
  /// Per row.
  int code_bytes;
  uint32_t block_count;
  /// [block_count * kBlockRowCount]: the row at each position. Positions from `rows.row_count` are
  /// padding.
  uint32_t* position_to_row;
  /// Indexed by position: the row's `centroid_dot` in the derivation of ErrorBound.
  float* centroid_dots;
  int8_t* codes;
  /// [block_count]
  BlockFactors* block_factors;
  /// [dimension], padded like a row.
  float* centroid;
  SegmentNorms* norms;
};

/// The quantization parameters of one query, for one segment.
struct QuantizedQuery {
  ErrorBound bound;
  /// s(q, m) in the derivation of ErrorBound.
  double centroid_dot;
  /// The dequantization scale, times ErrorBound::get_product_weight.
  float scale;
};

enum class QueryStatus : int {
  kSuccess,
  /// Fewer than k rows reach the estimated threshold.
  kThresholdTooHigh,
  /// The candidates exceed the capacity of their list.
  kOverflow,
  /// The query's error bound is not finite.
  kUnbounded,
};

struct QueryState {
  double threshold;
  /// Exceeds the list's capacity after an overflow.
  uint32_t candidate_count;
  /// The number of candidates that pruning removed from `candidate_count`.
  uint32_t pruned_count;
  bool is_unbounded;
};

/// The scan writes `unscored`, and exact scoring overwrites it with `hit`.
union Candidate {
  struct {
    const float* row;
    float upper_bound;
    /// Speculative: see compute_error_bound_scale.
    float lower_bound;
  } unscored;
  Hit hit;
};

struct CandidateLists {
  /// [query_count, capacity]
  Candidate* entries;
  uint32_t capacity;
};

}  // namespace gnomon::search::gpu
