#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "core/cuda/kernel.cuh"
#include "encoder/cuda/activations.h"
#include "kernels/cuda/aligned_vector.cuh"
#include "kernels/cuda/mma.cuh"

namespace gnomon::encoder::gpu {

using cuda::Fragment;
using cuda::get_lane;
using cuda::kFullWarpMask;
using cuda::kWarpSize;
using cuda::load_constant_vector;
using cuda::load_fragment;
using cuda::load_vector;
using cuda::pack_pair;
using cuda::prefetch_bytes;
using cuda::quad_reduce_sum;
using cuda::store_vector;
using cuda::transpose_quad;

inline constexpr int kWarpgroupSize = 4 * kWarpSize;

/// 8 consecutive columns of one row.
using Vector = float[8];

__device__ inline uint32_t get_position(uint32_t position_and_table) {
  return position_and_table & ((1 << Token::kPositionBits) - 1);
}

/// These call `function` with a value of the element type of `precision`.
template <class Function>
void dispatch_16_bit_type(Precision precision, const Function& function) {
  precision == Precision::kBF16 ? function(__nv_bfloat16()) : function(__half());
}
template <class Function>
void dispatch_element_type(Precision precision, const Function& function) {
  precision == Precision::kF32 ? function(float()) : dispatch_16_bit_type(precision, function);
}

}  // namespace gnomon::encoder::gpu
