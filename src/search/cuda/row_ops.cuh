#pragma once

#include <cuda_fp16.h>

#include <type_traits>

#include "core/cuda/kernel.cuh"
#include "search/cuda/kernels.h"
#include "search/quantization/quantization_params.h"
#include "search/score.h"

/// Warp-level operations on f32 rows.
namespace gnomon::search::gpu {

using cuda::get_lane;
using cuda::kFullWarpMask;
using cuda::kWarpSize;

/// In `compute_exact_scores`, each of these threads has four of the accumulators.
inline constexpr int kThreadsPerRow = kAccumulatorCount / 4;

__device__ inline float4 load_float4(const float* values) {
  return *reinterpret_cast<const float4*>(values);
}

/// The intrinsics prevent contraction to FMA, which would round differently from the CPU.
__device__ __forceinline__ void subtract_squared_difference(double a, double b, double& sum) {
  const double difference = a - b;
  sum = __dsub_rn(sum, __dmul_rn(difference, difference));
}

/// Sets `scores[i][j]` to the unrounded internal score of `a[i]` and `b[j]`, which must be padded
/// as in PaddedRows. Each of a warp's four groups of kThreadsPerRow threads may pass different
/// rows, and every thread of a group receives the sums. A larger tile needs fewer conversions to
/// double per product.
template <int kACount, int kBCount>
__device__ __forceinline__ void compute_exact_scores(Metric metric,
                                                     const float* const (&a)[kACount],
                                                     const float* const (&b)[kBCount],
                                                     int dimension,
                                                     double (&scores)[kACount][kBCount]) {
  constexpr int kLoadsInFlight = kACount * kBCount == 1 ? 6 : 2;
  double sums[kACount][kBCount][4] = {};
  for (int first_column = 4 * (get_lane() % kThreadsPerRow); first_column < dimension;
       first_column += kLoadsInFlight * kAccumulatorCount) {
    float4 a_values[kLoadsInFlight][kACount];
    float4 b_values[kLoadsInFlight][kBCount];
#pragma unroll
    for (int step = 0; step < kLoadsInFlight; ++step) {
      const int column = first_column + step * kAccumulatorCount;
#pragma unroll
      for (int i = 0; i < kACount; ++i) {
        if (column < dimension) a_values[step][i] = load_float4(a[i] + column);
      }
#pragma unroll
      for (int j = 0; j < kBCount; ++j) {
        if (column < dimension) b_values[step][j] = load_float4(b[j] + column);
      }
    }
#pragma unroll
    for (int step = 0; step < kLoadsInFlight; ++step) {
      if (first_column + step * kAccumulatorCount >= dimension) break;
      if (metric == Metric::kL2) {
#pragma unroll
        for (int j = 0; j < kBCount; ++j) {
#pragma unroll
          for (int i = 0; i < kACount; ++i) {
            subtract_squared_difference(a_values[step][i].x, b_values[step][j].x, sums[i][j][0]);
            subtract_squared_difference(a_values[step][i].y, b_values[step][j].y, sums[i][j][1]);
            subtract_squared_difference(a_values[step][i].z, b_values[step][j].z, sums[i][j][2]);
            subtract_squared_difference(a_values[step][i].w, b_values[step][j].w, sums[i][j][3]);
          }
        }
        continue;
      }
#pragma unroll
      for (int j = 0; j < kBCount; ++j) {
#pragma unroll
        for (int i = 0; i < kACount; ++i) {
          sums[i][j][0] += double{a_values[step][i].x} * b_values[step][j].x;
          sums[i][j][1] += double{a_values[step][i].y} * b_values[step][j].y;
          sums[i][j][2] += double{a_values[step][i].z} * b_values[step][j].z;
          sums[i][j][3] += double{a_values[step][i].w} * b_values[step][j].w;
        }
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kACount * kBCount; ++i) {
    double (&lane_sums)[4] = sums[i / kBCount][i % kBCount];
    for (int stride = kThreadsPerRow / 2; stride > 0; stride /= 2) {
      for (double& sum : lane_sums) sum += __shfl_xor_sync(kFullWarpMask, sum, stride);
    }
    scores[i / kBCount][i % kBCount] =
        (lane_sums[0] + lane_sums[2]) + (lane_sums[1] + lane_sums[3]);
  }
}

__device__ __forceinline__ double compute_exact_score(Metric metric, const float* a, const float* b,
                                                      int dimension) {
  double scores[1][1];
  compute_exact_scores<1, 1>(metric, {a}, {b}, dimension, scores);
  return scores[0][0];
}

__device__ inline double compute_inner_product(const float* a, const float* b, int dimension) {
  return compute_exact_score(Metric::kDot, a, b, dimension);
}

/// Calls `visit(column, residuals)` with this lane's groups of four values of
/// `row - vectors.centroid`, padded with zeros to `column_count`.
template <class Visit>
__device__ void for_each_residual(const float* row, const QuantizedVectorsView& vectors,
                                  int column_count, const Visit& visit) {
  constexpr int kLoadsInFlight = 4;
  constexpr int kColumnsPerStep = 4 * kWarpSize;
  const int dimension = vectors.rows.dimension;
  for (int first_column = 4 * get_lane(); first_column < column_count;
       first_column += kLoadsInFlight * kColumnsPerStep) {
    float4 values[kLoadsInFlight] = {};
    float4 means[kLoadsInFlight] = {};
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (const int column = first_column + i * kColumnsPerStep; column < dimension) {
        values[i] = load_float4(row + column);
        means[i] = load_float4(vectors.centroid + column);
      }
    }
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const float residuals[] = {values[i].x - means[i].x, values[i].y - means[i].y,
                                 values[i].z - means[i].z, values[i].w - means[i].w};
      if (const int column = first_column + i * kColumnsPerStep; column < column_count)
        visit(column, residuals);
    }
  }
}

__device__ inline float compute_residual_abs_max(const float* row,
                                                 const QuantizedVectorsView& vectors) {
  float abs_max = 0;
  for_each_residual(row, vectors, vectors.rows.dimension, [&](int, const float (&residuals)[4]) {
    for (const float residual : residuals) abs_max = fmaxf(abs_max, fabsf(residual));
  });
  return cuda::warp_reduce_max(abs_max);
}

/// Quantizes `row - vectors.centroid` to `Code`, which is int8_t or __half. `codes` points to this
/// row's first slice in an array of shape [slice, rows_per_slice, kSliceBytes].
template <class Code>
__device__ QuantizationParams quantize_residual(const float* row,
                                                const QuantizedVectorsView& vectors, float abs_max,
                                                int8_t* codes, int rows_per_slice) {
  struct alignas(4 * sizeof(Code)) PackedCodes {
    Code values[4];
  };
  const bool is_quantizable = QuantizationParams::is_quantizable(abs_max);
  const float inverse_scale = 1 / (abs_max / QuantizationParams::kMaxCode);
  float squared_codes = 0;
  float squared_errors = 0;
  for_each_residual(
      row, vectors, vectors.code_bytes / sizeof(Code),
      [&](int column, const float (&residuals)[4]) {
        PackedCodes packed;
        for (int i = 0; i < 4; ++i) {
          const float scaled = is_quantizable ? residuals[i] * inverse_scale : 0;
          packed.values[i] = static_cast<Code>(std::is_integral_v<Code> ? rintf(scaled) : scaled);
          const auto rounded = static_cast<float>(packed.values[i]);
          squared_codes += rounded * rounded;
          squared_errors += (scaled - rounded) * (scaled - rounded);
        }
        const int offset = column * sizeof(Code);
        *reinterpret_cast<PackedCodes*>(
            codes + offset / kSliceBytes * rows_per_slice * kSliceBytes + offset % kSliceBytes) =
            packed;
      });
  return QuantizationParams::compute(abs_max, cuda::warp_reduce_sum(squared_codes),
                                     cuda::warp_reduce_sum(squared_errors), vectors.rows.dimension);
}

}  // namespace gnomon::search::gpu
