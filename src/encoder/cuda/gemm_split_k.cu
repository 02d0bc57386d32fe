// A GEMM for few rows, which is bound by the latency of loading the weights. A block has 16 rows
// and 32 columns, and its warps divide K. Operands go from global memory to registers: a lane loads
// 16 consecutive bytes of a row, which permutes K identically in both operands.

#include <algorithm>

#include "encoder/cuda/gemm_tile.cuh"

namespace gnomon::encoder::gpu {
namespace {

/// The bytes of a row that a quad loads at once.
constexpr int kSliceBytes = 64;
constexpr int kSlicesPerRound = 3;
constexpr int kMaxSplitCount = 15;

/// The last warp only runs the steps before and after the mainloop.
template <class T>
__global__ void __launch_bounds__((kMaxSplitCount + 1) * kWarpSize)
    split_k_gemm_kernel(const __grid_constant__ GemmParams params, int row_count) {
  __shared__ float4 partial_products[kMaxSplitCount][4][kWarpSize];
  const int warp = threadIdx.x / kWarpSize;
  const int split_count = blockDim.x / kWarpSize - 1;
  const int row_bytes = params.input_size * sizeof(T);
  const int first_row = blockIdx.y * 16;
  const int first_column = blockIdx.x * kMinTileColumnCount;
  const char* weights =
      static_cast<const char*>(params.weights) + int64_t{first_column} * row_bytes;

  if (warp == split_count) {
    if (params.bias != nullptr)
      prefetch_bytes(params.bias + first_column, 128, get_lane(), kWarpSize);
    cuda::wait_for_prior_grids();
    GemmTile<T, 1, 1> tile(params, params.epilogue, row_count, first_row, first_column);
    cuda::sync_barrier(1, blockDim.x);
#pragma unroll 4
    for (int split = 0; split < split_count; ++split) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float addend[4];
        load_vector(&partial_products[split][i][get_lane()].x, addend);
        for (int j = 0; j < 4; ++j) tile.accumulators[0][4 * i + j] += addend[j];
      }
    }
    return tile.store_output();
  }

  const int round_bytes = split_count * kSlicesPerRound * kSliceBytes;
  const int lane_offset = get_lane() % 4 * 16;
  uint4 weight_slices[kSlicesPerRound][4];
  const auto load_weights = [&](int offset) {
#pragma unroll
    for (int i = 0; i < 4 * kSlicesPerRound; ++i) {
      if (offset + i / 4 * kSliceBytes < row_bytes)
        weight_slices[i / 4][i % 4] = __ldg(
            reinterpret_cast<const uint4*>(weights + (i % 4 * 8 + get_lane() / 4) * row_bytes +
                                           offset + i / 4 * kSliceBytes + lane_offset));
    }
  };
  // No earlier kernel writes the weights, so their loads overlap the previous kernel.
  int offset = warp * kSlicesPerRound * kSliceBytes;
  load_weights(offset);
  if (round_bytes < row_bytes && blockIdx.y == 0)
    prefetch_bytes(weights, kMinTileColumnCount * row_bytes, threadIdx.x, split_count * kWarpSize);
  cuda::wait_for_prior_grids();

  float accumulators[4][4] = {};
  while (offset < row_bytes) {
    uint4 input_slices[kSlicesPerRound][2];
#pragma unroll
    for (int i = 0; i < 2 * kSlicesPerRound; ++i) {
      const int64_t row = min(first_row + i % 2 * 8 + get_lane() / 4, row_count - 1);
      if (offset + i / 2 * kSliceBytes < row_bytes)
        input_slices[i / 2][i % 2] = *reinterpret_cast<const uint4*>(
            static_cast<const char*>(params.input.values) + row * params.input.stride * sizeof(T) +
            offset + i / 2 * kSliceBytes + lane_offset);
    }
#pragma unroll
    for (int slice = 0; slice < kSlicesPerRound; ++slice) {
      if (offset + slice * kSliceBytes >= row_bytes) break;
      const auto& [upper, lower] = input_slices[slice];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint4& weight = weight_slices[slice][i];
        cuda::multiply_fragments<T>(accumulators[i], {upper.x, lower.x, upper.y, lower.y}, weight.x,
                                    weight.y);
        cuda::multiply_fragments<T>(accumulators[i], {upper.z, lower.z, upper.w, lower.w}, weight.z,
                                    weight.w);
      }
    }
    offset += round_bytes;
    load_weights(offset);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i)
    store_vector(accumulators[i], &partial_products[warp][i][get_lane()].x);
  cuda::sync_barrier(1, blockDim.x);
}

}  // namespace

void launch_split_k_gemm(const LaunchContext& context, const GemmParams& params) {
  const size_t step_count = ceil_div(params.input_size * get_element_bytes(context.precision),
                                     kSlicesPerRound * kSliceBytes);
  const size_t split_count = ceil_div(step_count, ceil_div(step_count, kMaxSplitCount));
  const cuda::LaunchConfig config{
      dim3(params.output_size / kMinTileColumnCount, ceil_div(context.row_count, 16)),
      static_cast<unsigned>((split_count + 1) * kWarpSize), context.stream};
  dispatch_element_type(context.precision, [&]<class T>(T) {
    cuda::launch_kernel(split_k_gemm_kernel<T>, config, params, context.row_count);
  });
}

}  // namespace gnomon::encoder::gpu
