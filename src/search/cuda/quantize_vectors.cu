// Builds a segment's scalar quantization: estimates the centroid, sorts the rows by
// centroid_dot, and quantizes each row block with one shared scale. layout.h gives the array
// shapes.

#include <cub/device/device_radix_sort.cuh>

#include "search/cuda/row_ops.cuh"

namespace gnomon::search::gpu {
namespace {

constexpr int kQuantizeWarpCount = 8;

/// One warp per column. The error bound holds for any centroid, and a sample mean makes it nearly
/// the tightest.
__global__ void estimate_centroid_kernel(const QuantizedVectorsView vectors) {
  cuda::wait_for_prior_grids();
  constexpr uint32_t kMaxSampleCount = 4096;
  const size_t column = cuda::get_global_warp_index();
  if (column >= PaddedRows::get_id_offset(vectors.rows.dimension)) return;
  const uint32_t row_stride = (vectors.rows.row_count + kMaxSampleCount - 1) / kMaxSampleCount | 1;
  double sum = 0;
  for (size_t row = get_lane() * row_stride; row < vectors.rows.row_count;
       row += kWarpSize * row_stride)
    sum += vectors.rows[row][column];
  sum = cuda::warp_reduce_sum(sum);
  if (get_lane() == 0)
    vectors.centroid[column] =
        static_cast<float>(sum / ((vectors.rows.row_count + row_stride - 1) / row_stride));
}

__global__ void compute_centroid_norm_kernel(const QuantizedVectorsView vectors) {
  cuda::wait_for_prior_grids();
  const double squared_norm =
      compute_inner_product(vectors.centroid, vectors.centroid, vectors.rows.dimension);
  if (threadIdx.x == 0) *vectors.norms = {squared_norm, 0};
}

__global__ void compute_centroid_dots_kernel(const QuantizedVectorsView vectors,
                                             float* centroid_dots, uint32_t* rows) {
  cuda::wait_for_prior_grids();
  const size_t row = cuda::get_global_warp_index();
  if (row >= vectors.rows.row_count) return;
  const double score = compute_exact_score(vectors.metric, vectors.rows[row], vectors.centroid,
                                           vectors.rows.dimension);
  if (get_lane() != 0) return;
  const double centroid_score =
      vectors.metric == Metric::kL2 ? 0 : vectors.norms->squared_centroid_norm;
  centroid_dots[row] = static_cast<float>(score - centroid_score);
  rows[row] = row;
}

/// `value` must be non-negative, since only such floats have the same order as their bits.
__device__ void update_atomic_max(float* maximum, float value) {
  if (get_lane() == 0) atomicMax(reinterpret_cast<uint32_t*>(maximum), __float_as_uint(value));
}

/// One thread block per row block.
template <class Code>
__global__ void quantize_blocks_kernel(const QuantizedVectorsView vectors) {
  cuda::wait_for_prior_grids();
  __shared__ float abs_max;
  __shared__ BlockFactors factors;
  const size_t first_position = size_t{blockIdx.x} * kBlockRowCount;
  const int row_count = min(size_t{kBlockRowCount}, vectors.rows.row_count - first_position);
  const int warp = threadIdx.x / kWarpSize;
  if (threadIdx.x == 0) {
    abs_max = 0;
    factors = {0, 0, 0, vectors.centroid_dots[first_position]};
  }
  __syncthreads();
  for (int i = warp; i < row_count; i += kQuantizeWarpCount) {
    update_atomic_max(&abs_max,
                      compute_residual_abs_max(
                          vectors.rows[vectors.position_to_row[first_position + i]], vectors));
  }
  __syncthreads();
  // The padding repeats the first row.
  for (int i = warp; i < kBlockRowCount; i += kQuantizeWarpCount) {
    const float* row =
        vectors.rows[vectors.position_to_row[first_position + (i < row_count ? i : 0)]];
    const QuantizationParams quantization = quantize_residual<Code>(
        row, vectors, abs_max,
        vectors.codes + first_position * vectors.code_bytes + i * kSliceBytes, kBlockRowCount);
    update_atomic_max(&factors.scale, quantization.scale);
    update_atomic_max(&factors.norm, quantization.norm);
    update_atomic_max(&factors.error_norm, quantization.error_norm);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  vectors.block_factors[blockIdx.x] = factors;
  // f16 codes are added to a segment that searches already read, and share its norms.
  if constexpr (std::is_integral_v<Code>)
    update_atomic_max(&vectors.norms->max_residual_norm,
                      __fadd_ru(factors.norm, factors.error_norm));
}

}  // namespace

void quantize_vectors(const QuantizedVectorsView& vectors, QuantizationScratch& scratch,
                      cudaStream_t stream) {
  const uint32_t row_count = vectors.rows.row_count;
  float* centroid_dots = scratch.centroid_dots.reserve(row_count);
  uint32_t* rows = scratch.rows.reserve(row_count);
  size_t storage_bytes = 0;
  const auto sort_rows = [&](void* storage) {
    cuda::check_status(cub::DeviceRadixSort::SortPairsDescending(
                           storage, storage_bytes, centroid_dots, vectors.centroid_dots, rows,
                           vectors.position_to_row, row_count, 0, 32, stream),
                       "sort rows by centroid_dot");
  };
  sort_rows(nullptr);
  scratch.sort_storage.reserve(storage_bytes + 1);
  cuda::launch_kernel(
      estimate_centroid_kernel,
      cuda::make_warp_per_item_config(PaddedRows::get_id_offset(vectors.rows.dimension), stream),
      vectors);
  cuda::launch_kernel(compute_centroid_norm_kernel, {1, kWarpSize, stream}, vectors);
  cuda::launch_kernel(compute_centroid_dots_kernel,
                      cuda::make_warp_per_item_config(row_count, stream), vectors, centroid_dots,
                      rows);
  sort_rows(scratch.sort_storage.data());
  quantize_blocks(vectors, stream);
}

void quantize_blocks(const QuantizedVectorsView& vectors, cudaStream_t stream) {
  cuda::launch_kernel(vectors.code_type == CodeType::kInt8 ? quantize_blocks_kernel<int8_t>
                                                           : quantize_blocks_kernel<__half>,
                      {vectors.block_count, kQuantizeWarpCount * kWarpSize, stream}, vectors);
}

}  // namespace gnomon::search::gpu
