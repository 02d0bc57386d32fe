#include "encoder/cuda/quantize.cuh"
#include "encoder/cuda/quantize.h"

namespace gnomon::encoder::gpu {
namespace {

constexpr int kQuantizedRowsPerWarp = kWarpSize / 4;

__global__ void fp8_conversion_kernel(const float* source, size_t count, uint8_t* destination) {
  cuda::wait_for_prior_grids();
  const size_t offset = (cuda::get_global_warp_index() * kWarpSize + get_lane()) * 4;
  if (offset >= count) return;
  float values[4];
  load_vector(source + offset, values);
  store_fp8_vector(values, 1, destination + offset);
}

/// A quad takes the columns of one scale.
__global__ void quantization_kernel(const Rows source, int row_count, const QuantizedRows output) {
  const int scale_count = output.stride / kColumnMultiple;
  const auto warp = static_cast<int>(cuda::get_global_warp_index());
  const int row = warp / scale_count * kQuantizedRowsPerWarp + get_lane() / 4;
  const int column = warp % scale_count * kColumnMultiple + get_lane() % 4 * 8;
  const __half* values = static_cast<const __half*>(source.values) +
                         int64_t{min(row, row_count - 1)} * source.stride + column;
  cuda::wait_for_prior_grids();
  Vector vectors[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) load_vector(values + 32 * i, vectors[i]);
  store_quantized(vectors, 1, output, row_count, row, column);
}

}  // namespace

void launch_fp8_conversion(const float* source, size_t count, void* destination,
                           cudaStream_t stream) {
  cuda::launch_kernel(fp8_conversion_kernel,
                      cuda::make_warp_per_item_config(ceil_div(count, 4 * kWarpSize), stream),
                      source, count, static_cast<uint8_t*>(destination));
}

void launch_quantization(const LaunchContext& context, Rows source, const QuantizedRows& output) {
  const size_t warp_count =
      ceil_div(context.row_count, kQuantizedRowsPerWarp) * (output.stride / kColumnMultiple);
  cuda::launch_kernel(quantization_kernel,
                      cuda::make_warp_per_item_config(warp_count, context.stream), source,
                      context.row_count, output);
}

}  // namespace gnomon::encoder::gpu
