// Converts input vectors to PaddedRows and quantizes queries, with one warp per vector. Also
// collects the row pointers for a brute-force search, with one thread per row.

#include <cuda_bf16.h>

#include "search/cuda/row_ops.cuh"

namespace gnomon::search::gpu {
namespace {

template <class T>
__global__ void preprocess_kernel(const PreprocessParams params) {
  cuda::wait_for_prior_grids();
  const size_t row = cuda::get_global_warp_index();
  if (row >= params.output.row_count) return;
  const int dimension = params.output.dimension;
  const size_t input_row = params.input_rows != nullptr ? params.input_rows[row] : row;
  const T* __restrict__ input = static_cast<const T*>(params.input.data) +
                                static_cast<ptrdiff_t>(input_row) * params.input.row_step;
  float* output = params.output[row];
  // The input may be in pinned host memory, so it is read only once, with many loads in flight.
  constexpr int kLoadsInFlight = 24;
  bool is_finite = true;
  for (int column = get_lane(); column < dimension; column += kLoadsInFlight * kWarpSize) {
    T values[kLoadsInFlight];
    for (int i = 0; i < kLoadsInFlight; ++i)
      values[i] = input[min(column + i * kWarpSize, dimension - 1) * params.input.column_step];
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const auto value = static_cast<float>(values[i]);
      is_finite &= isfinite(value);
      if (column + i * kWarpSize < dimension) output[column + i * kWarpSize] = value;
    }
  }
  if (dimension + get_lane() < PaddedRows::get_id_offset(dimension))
    output[dimension + get_lane()] = 0;
  __syncwarp();
  const double squared_norm =
      params.should_normalize ? compute_inner_product(output, output, dimension) : 0;
  __syncwarp();
  if (squared_norm > 0) {
    const double norm = sqrt(squared_norm);
    for (int i = get_lane(); i < dimension; i += kWarpSize)
      output[i] = static_cast<float>(output[i] / norm);
  }
  is_finite = __all_sync(kFullWarpMask, is_finite);
  if (get_lane() != 0) return;
  if (!is_finite) *params.non_finite_row = input_row;
  if (params.ids != nullptr)
    *reinterpret_cast<RowId*>(output + PaddedRows::get_id_offset(dimension)) = params.ids[row];
  if (params.states != nullptr) params.states[row] = {};
}

template <class Code>
__global__ void quantize_queries_kernel(const ScanParams params) {
  cuda::wait_for_prior_grids();
  const size_t query = cuda::get_global_warp_index();
  if (query >= params.queries.row_count) return;
  const QuantizedVectorsView& vectors = params.vectors;
  const float* values = params.queries[query];
  int8_t* codes = params.query_codes +
                  query / kGroupQueryCount * kGroupQueryCount * vectors.code_bytes +
                  query % kGroupQueryCount * kSliceBytes;
  const QuantizationParams quantization = quantize_residual<Code>(
      values, vectors, compute_residual_abs_max(values, vectors), codes, kGroupQueryCount);
  const double centroid_dot =
      compute_exact_score(vectors.metric, values, vectors.centroid, vectors.rows.dimension);
  if (get_lane() != 0) return;
  // Tensor cores sum f16 products with truncation, at an error below 1.25 * FLT_EPSILON * |p'| |c'|
  // per column. ThresholdFilter's keys add 8 such terms, and there are at least 64 columns.
  const int column_count = vectors.code_bytes / sizeof(Code);
  const double accumulation_error =
      std::is_integral_v<Code> ? 0 : 2.0 * FLT_EPSILON * column_count * quantization.norm;
  const ErrorBound bound(vectors.metric, double{quantization.norm} + quantization.error_norm,
                         quantization.error_norm + accumulation_error,
                         sqrt(vectors.norms->squared_centroid_norm),
                         vectors.norms->max_residual_norm);
  params.quantized_queries[query] = {
      bound, centroid_dot, quantization.scale * ErrorBound::get_product_weight(vectors.metric)};
  if (!bound.is_finite) params.states[query].is_unbounded = true;
}

__global__ void collect_row_pointers_kernel(PaddedRows rows, const uint64_t* row_mask,
                                            const float** row_pointers, uint32_t* pointer_count) {
  cuda::wait_for_prior_grids();
  const size_t row = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row < rows.row_count && (row_mask == nullptr || (row_mask[row / 64] >> row % 64 & 1) != 0))
    row_pointers[atomicAdd(pointer_count, 1)] = rows[row];
}

}  // namespace

void preprocess_vectors(const PreprocessParams& params, cudaStream_t stream) {
  // Indexed by DeviceMatrixView::Type.
  constexpr void (*kKernels[])(PreprocessParams) = {
      preprocess_kernel<float>, preprocess_kernel<__half>, preprocess_kernel<__nv_bfloat16>,
      preprocess_kernel<double>};
  cuda::launch_kernel(kKernels[static_cast<int>(params.input.type)],
                      cuda::make_warp_per_item_config(params.output.row_count, stream), params);
}

void quantize_queries(const ScanParams& params, cudaStream_t stream) {
  cuda::launch_kernel(params.vectors.code_type == CodeType::kInt8 ? quantize_queries_kernel<int8_t>
                                                                  : quantize_queries_kernel<__half>,
                      cuda::make_warp_per_item_config(params.queries.row_count, stream), params);
}

void collect_row_pointers(PaddedRows rows, const uint64_t* row_mask, const float** row_pointers,
                          uint32_t* pointer_count, cudaStream_t stream) {
  cuda::launch_kernel(
      collect_row_pointers_kernel,
      cuda::make_warp_per_item_config((rows.row_count + kWarpSize - 1) / kWarpSize, stream), rows,
      row_mask, row_pointers, pointer_count);
}

}  // namespace gnomon::search::gpu
