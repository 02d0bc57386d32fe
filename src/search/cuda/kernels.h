#pragma once

#include "core/cuda/runtime.h"
#include "gnomon/device_matrix.h"
#include "search/cuda/layout.h"

/// Kernel launchers. Each only enqueues work on `stream`. All pointers must be device-accessible.
namespace gnomon::search::gpu {

/// Converts `output.row_count` vectors to padded f32 rows, with optional L2 normalization.
struct PreprocessParams {
  DeviceMatrixView input;
  /// [output.row_count] rows of `input`. Null selects its first rows.
  const uint32_t* input_rows;
  PaddedRows output;
  bool should_normalize;
  /// [output.row_count], or null. Each id is stored after its row.
  const RowId* ids;
  /// [output.row_count], or null. Each state is reset.
  QueryState* states;
  /// If any vectors contain NaN or infinity, receives the input row of one of them.
  uint32_t* non_finite_row;
};
void preprocess_vectors(const PreprocessParams& params, cudaStream_t stream);

struct QuantizationScratch {
  cuda::DeviceArray<float> centroid_dots;
  cuda::DeviceArray<uint32_t> rows;
  cuda::DeviceArray<char> sort_storage;
};
/// Fills every other array of `vectors` from `vectors.rows`.
void quantize_vectors(const QuantizedVectorsView& vectors, QuantizationScratch& scratch,
                      cudaStream_t stream);
/// Fills only `vectors.codes` and `vectors.block_factors`. The other arrays must be filled.
void quantize_blocks(const QuantizedVectorsView& vectors, cudaStream_t stream);

/// One segment and a tile of queries.
struct ScanParams {
  QuantizedVectorsView vectors;
  /// One bit per row. Null selects all rows.
  const uint64_t* row_mask;
  PaddedRows queries;
  int8_t* query_codes;
  QuantizedQuery* quantized_queries;
  QueryState* states;
  /// The scan visits row blocks `first_block + i * block_stride` for i < `block_count`.
  uint32_t first_block;
  uint32_t block_stride;
  uint32_t block_count;
  /// In a sampling pass, which needs int8 codes, receives the maximum estimated score of every
  /// `rows_per_sample` rows. For each query, at intervals of `sample_stride`:
  /// [block_count, kBlockRowCount / rows_per_sample].
  float* samples;
  uint32_t sample_stride;
  /// kRowsPerThread or kRowsPerGroup.
  uint32_t rows_per_sample;
  CandidateLists candidates;
};
/// Fills `params.query_codes` and `params.quantized_queries`.
void quantize_queries(const ScanParams& params, cudaStream_t stream);
/// Writes `params.samples` if it is not null, and otherwise appends to `params.candidates`.
void scan_segment(const ScanParams& params, const cuda::DeviceProperties& properties,
                  cudaStream_t stream);
/// Returns false, without a launch, if the Hopper kernel does not apply to the device or to
/// `params`.
bool try_scan_on_hopper(const ScanParams& params, const cuda::DeviceProperties& properties,
                        cudaStream_t stream);

/// Sets each query's threshold just below its `rank`-th largest sample (1-based), and to at least
/// `min_threshold`. `samples` is [query_count, sample_count].
void estimate_thresholds(const float* samples, uint32_t sample_count, uint32_t rank,
                         double min_threshold, QueryState* states, uint32_t query_count,
                         cudaStream_t stream);

/// Appends a pointer to each row in `row_mask` to `row_pointers`, and increments `*pointer_count`.
void collect_row_pointers(PaddedRows rows, const uint64_t* row_mask, const float** row_pointers,
                          uint32_t* pointer_count, cudaStream_t stream);

/// The largest k that one thread block can sort in the shared memory of every supported GPU.
inline constexpr uint32_t kMaxSelectionK = 4096;

struct SelectionResult {
  uint32_t hit_count;
  /// Before pruning.
  uint32_t candidate_count;
  QueryStatus status;
};

/// Raises each query's threshold to its k-th largest lower bound, and copies the candidates whose
/// upper bound reaches it to `output`, which has the shape of `candidates.entries`. They are
/// grouped by address, so that all queries read a row at about the same time.
void prune_candidates(const CandidateLists& candidates, Candidate* output, uint32_t k,
                      QueryState* states, uint32_t query_count, cudaStream_t stream);

/// Scores each query's candidates exactly, and selects the top k of each partition of them.
struct SelectionParams {
  Metric metric;
  PaddedRows queries;
  CandidateLists candidates;
  /// If not null, these `candidates.capacity` rows are every query's candidates, and `states` is
  /// not read.
  const float* const* brute_force_rows;
  const QueryState* states;
  /// Per query. It affects only the launch configuration.
  uint32_t expected_candidate_count;
  uint32_t partition_count;
  uint32_t k;
  double min_threshold;
  /// [query_count, partition_count, k]
  Hit* hits;
  /// [query_count, partition_count]
  SelectionResult* results;
};
void select_top_k(const SelectionParams& params, const cuda::DeviceProperties& properties,
                  cudaStream_t stream);

}  // namespace gnomon::search::gpu
