// Pooling, and the normalization and truncation of the final vectors.

#include "encoder/cuda/pooling.h"
#include "encoder/cuda/types.cuh"
#include "encoder/pooling_accumulator.h"

namespace gnomon::encoder::gpu {
namespace {

/// One thread per output column. blockIdx.x is a tile, and a sequence's first tile pools all of it.
__global__ void pooling_kernel(const __grid_constant__ PoolingParams params) {
  cuda::wait_for_prior_grids();
  const QueryTile tile = params.tiles[blockIdx.x];
  if (tile.first_query > 0) return;
  const int column = blockIdx.y * kColumnMultiple + threadIdx.x;
  float result = 0;
  if (column < params.mode_count * params.hidden_size) {
    const PoolingMode mode = params.modes[column / params.hidden_size];
    const size_t stride = params.hidden_states.stride;
    const float* states = static_cast<const float*>(params.hidden_states.values) +
                          tile.first_row * stride + column % params.hidden_size;
    const auto [begin, end] =
        get_pooled_range(mode, params.skipped_token_count, tile.sequence_length);
    PoolingAccumulator accumulator(mode);
#pragma unroll 16
    for (size_t token = begin; token < end; ++token) accumulator.add(states[token * stride], token);
    result = accumulator.get_result();
  }
  static_cast<float*>(
      params.output.values)[size_t{1} * tile.sequence_index * params.output.stride + column] =
      result;
}

/// A vector whose value i belongs to lane i % kWarpSize, so no step needs a barrier.
struct WarpVector {
  __device__ double sum_squares(int count) const {
    double sum = 0;
    for (int i = get_lane(); i < count; i += kWarpSize) sum += double{values[i]} * values[i];
    return cuda::warp_reduce_sum(sum);
  }
  __device__ void scale(int count, double factor) const {
    for (int i = get_lane(); i < count; i += kWarpSize)
      values[i] = static_cast<float>(values[i] * factor);
  }

  float* values;
};

/// One warp per vector.
__global__ void output_options_kernel(int row_count, const Rows vectors, int size,
                                      const OutputOptions options, float* output,
                                      bool* non_finite_flags) {
  cuda::wait_for_prior_grids();
  const size_t row = cuda::get_global_warp_index();
  if (row >= row_count) return;
  const WarpVector vector{static_cast<float*>(vectors.values) + row * vectors.stride};
  const bool is_finite = isfinite(vector.sum_squares(size));
  truncate_and_normalize(vector, size, options);
  for (int i = get_lane(); i < options.dimension; i += kWarpSize)
    output[row * options.dimension + i] = vector.values[i];
  if (get_lane() == 0) non_finite_flags[row] = !is_finite;
}

}  // namespace

void launch_pooling(const PoolingParams& params, cudaStream_t stream) {
  const dim3 grid_size(params.tile_count, params.output.stride / kColumnMultiple);
  cuda::launch_kernel(pooling_kernel, {grid_size, kColumnMultiple, stream}, params);
}

void launch_output_options(const LaunchContext& context, Rows vectors, int size,
                           const OutputOptions& options, float* output, bool* non_finite_flags) {
  cuda::launch_kernel(output_options_kernel,
                      cuda::make_warp_per_item_config(context.row_count, context.stream),
                      context.row_count, vectors, size, options, output, non_finite_flags);
}

}  // namespace gnomon::encoder::gpu
