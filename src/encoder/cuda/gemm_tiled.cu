// The GEMM of Ampere, Ada and f32, with mma.sync and a cp.async pipeline. A block of four warps has
// 64 * kBlockCount rows and 128 columns. Bound by the tensor cores.

#include "encoder/cuda/gemm_tile.cuh"
#include "kernels/cuda/hopper.cuh"

namespace gnomon::encoder::gpu {
namespace {

/// The bytes of a row in one stage.
constexpr int kStageRowBytes = 64;
constexpr int kTiledStageCount = 3;

template <int kRowCount>
struct alignas(128) SharedOperand {
  char bytes[kRowCount * kStageRowBytes];

  __device__ char* get_vector(int row, int index) {
    return bytes + cuda::hopper::swizzle_offset<kStageRowBytes>(row * kStageRowBytes + 16 * index);
  }
  /// Rows from `row_count` on repeat the last row.
  __device__ __forceinline__ void load_async(const char* source, int64_t row_bytes, int row_count) {
#pragma unroll
    for (int i = 0; i < kRowCount / 32; ++i) {
      const int row = 32 * i + threadIdx.x / 4;
      cuda::copy_16_bytes_async(
          get_vector(row, threadIdx.x % 4),
          source + min(row, row_count - 1) * row_bytes + threadIdx.x % 4 * 16);
    }
  }
};

template <class T, int kBlockCount>
__global__ void __launch_bounds__(kWarpgroupSize, 2)
    tiled_gemm_kernel(const __grid_constant__ GemmParams params, int row_count) {
  cuda::wait_for_prior_grids();
  __shared__ SharedOperand<64 * kBlockCount> inputs[kTiledStageCount];
  __shared__ SharedOperand<kColumnMultiple> weights[kTiledStageCount];
  const int2 position = get_tile_position(blockIdx.x, (row_count - 1) / (64 * kBlockCount) + 1,
                                          params.output_size / kColumnMultiple);
  const int first_row = position.y * 64 * kBlockCount;
  const int first_column = position.x * kColumnMultiple;
  const int64_t input_row_bytes = params.input.stride * sizeof(T);
  const int64_t weight_row_bytes = params.input_size * sizeof(T);
  const int step_count = weight_row_bytes / kStageRowBytes;
  const auto load_stage = [&](int step) {
    if (step < step_count) {
      inputs[step % kTiledStageCount].load_async(static_cast<const char*>(params.input.values) +
                                                     first_row * input_row_bytes +
                                                     step * kStageRowBytes,
                                                 input_row_bytes, row_count - first_row);
      weights[step % kTiledStageCount].load_async(static_cast<const char*>(params.weights) +
                                                      first_column * weight_row_bytes +
                                                      step * kStageRowBytes,
                                                  weight_row_bytes, kColumnMultiple);
    }
    cuda::commit_async_copies();
  };
  for (int step = 0; step < kTiledStageCount - 1; ++step) load_stage(step);

  const int warp_row = threadIdx.x / kWarpSize * 16;
  GemmTile<T, kBlockCount, kColumnMultiple / 32> tile(params, params.epilogue, row_count,
                                                      first_row + warp_row, first_column);
  for (int step = 0; step < step_count; ++step) {
    cuda::wait_for_async_copies<kTiledStageCount - 2>();
    __syncthreads();
    load_stage(step + kTiledStageCount - 1);
    Fragment input_fragments[kBlockCount][2];
#pragma unroll
    for (int i = 0; i < 2 * kBlockCount; ++i)
      load_fragment<false>(
          input_fragments[i / 2][i % 2],
          inputs[step % kTiledStageCount].get_vector(i / 2 * 64 + warp_row + get_lane() % 16,
                                                     i % 2 * 2 + get_lane() / 16));
#pragma unroll
    for (int j = 0; j < kColumnMultiple / 8; ++j) {
      Fragment weight;
      load_fragment<false>(weight, weights[step % kTiledStageCount].get_vector(
                                       8 * j + get_lane() % 8, get_lane() / 8));
#pragma unroll
      for (int i = 0; i < 2 * kBlockCount; ++i) {
        const int half = i / kBlockCount;
        cuda::multiply_fragments<T>(&tile.accumulators[i % kBlockCount][4 * j],
                                    input_fragments[i % kBlockCount][half], weight[2 * half],
                                    weight[2 * half + 1]);
      }
    }
  }
  tile.store_output();
}

}  // namespace

void launch_tiled_gemm(const LaunchContext& context, const GemmParams& params, int block_count) {
  const auto tile_count = static_cast<unsigned>(ceil_div(context.row_count, 64 * block_count) *
                                                params.output_size / kColumnMultiple);
  dispatch_element_type(context.precision, [&]<class T>(T) {
    constexpr int kMaxBlockCount = sizeof(T) == 2 ? 2 : 1;
    cuda::launch_kernel(
        block_count == 1 ? tiled_gemm_kernel<T, 1> : tiled_gemm_kernel<T, kMaxBlockCount>,
        {tile_count, kWarpgroupSize, context.stream}, params, context.row_count);
  });
}

}  // namespace gnomon::encoder::gpu
