#pragma once

#include <cuda_fp8.h>

#include "encoder/cuda/types.cuh"

namespace gnomon::encoder::gpu {

/// Magnitudes that exceed e4m3's range saturate, and NaN stays NaN.
template <int kCount>
__device__ __forceinline__ void store_fp8_vector(const float (&values)[kCount], float scale,
                                                 uint8_t* destination) {
  cuda::AlignedVector<__nv_fp8x2_storage_t, kCount / 2> pairs;
#pragma unroll
  for (int i = 0; i < kCount / 2; ++i) {
    pairs.values[i] = __nv_cvt_float2_to_fp8x2({values[2 * i] * scale, values[2 * i + 1] * scale},
                                               __NV_SATFINITE, __NV_E4M3);
  }
  *reinterpret_cast<decltype(pairs)*>(destination) = pairs;
}

/// Quantizes kColumnMultiple columns of `row`, unless it is `row_count` or above. They are divided
/// between 16 / kCount consecutive lanes, of which this one has kCount evenly spaced vectors from
/// `column` on. `output_scale`, a power of two, multiplies them. An infinity becomes NaN.
template <int kCount>
__device__ __forceinline__ void store_quantized(const Vector (&vectors)[kCount], float output_scale,
                                                const QuantizedRows& output, int row_count, int row,
                                                int column, unsigned lane_mask = kFullWarpMask) {
  constexpr int kLaneCount = kColumnMultiple / 8 / kCount;
  // Bounds the ratio of two scales, by which a GEMM multiplies its accumulators.
  float max_magnitude = 0x1p-32F;
#pragma unroll
  for (int i = 0; i < 8 * kCount; ++i)
    max_magnitude = fmaxf(max_magnitude, fabsf(vectors[i / 8][i % 8]));
#pragma unroll
  for (int offset = 1; offset < kLaneCount; offset *= 2)
    max_magnitude = fmaxf(max_magnitude, __shfl_xor_sync(lane_mask, max_magnitude, offset));
  if (row >= row_count) return;
  // Maps the largest magnitude to [128, 256).
  constexpr uint32_t kExponentMask = 0x7F800000;
  const float scale = __uint_as_float(__float_as_uint(max_magnitude) & kExponentMask) / 128;
  const float inverse_scale = __fdividef(1, scale);
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    store_fp8_vector(vectors[i], inverse_scale,
                     output.values + int64_t{row} * output.stride + column + 8 * kLaneCount * i);
  if (column % kColumnMultiple == 0)
    output.scales[column / kColumnMultiple * output.scale_stride + row] = scale * output_scale;
}

}  // namespace gnomon::encoder::gpu
