#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "core/cuda/kernel.cuh"

/// Tensor core fragments: 16 rows, distributed over a warp. Within every 8 columns, lane 4g + t
/// holds columns 2t and 2t + 1 of row g, and then of row g + 8. The four lanes of a row are a quad.
namespace gnomon::cuda {

/// One lane's registers of a [16, 16] tile of a 16-bit type.
using Fragment = uint32_t[4];

/// ldmatrix: lanes 8i to 8i + 7 each pass one `row` of the [8, 8] matrix for `fragment[i]`.
template <bool kTranspose>
__device__ __forceinline__ void load_fragment(Fragment& fragment, const void* row) {
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(to_shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(to_shared_address(row))
                 : "memory");
  }
}

/// accumulators[16, 8] += a[16, 16] * b[8, 16]^T, with f16 or bf16 operands.
template <class T>
__device__ __forceinline__ void mma_m16n8k16(float* accumulators, const Fragment& a, uint32_t b0,
                                             uint32_t b1) {
#define GNOMON_MMA(type)                                                                           \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                       \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                       \
      : "+f"(accumulators[0]), "+f"(accumulators[1]), "+f"(accumulators[2]), "+f"(accumulators[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, __half>) {
    GNOMON_MMA("f16");
  } else {
    GNOMON_MMA("bf16");
  }
#undef GNOMON_MMA
}

/// accumulators[16, 8] += a * b^T over 32 bytes of K, for any element type. An f32 operand is split
/// into two TF32 parts, and three of their four products give nearly f32 precision.
template <class T>
__device__ __forceinline__ void multiply_fragments(float* accumulators, const Fragment& a,
                                                   uint32_t b0, uint32_t b1) {
  if constexpr (std::is_same_v<T, float>) {
    const auto get_part = [](uint32_t bits, bool is_low) {
      const uint32_t high = (bits + 0x1000) & 0xFFFFE000;
      return is_low ? __float_as_uint(__uint_as_float(bits) - __uint_as_float(high)) : high;
    };
    // Tensor cores truncate sums, so the long sum is kept outside them.
    float sum[4] = {};
#pragma unroll
    for (int term = 0; term < 3; ++term) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
          "{%8, %9}, {%0, %1, %2, %3};"
          : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
          : "r"(get_part(a[0], term == 0)), "r"(get_part(a[1], term == 0)),
            "r"(get_part(a[2], term == 0)), "r"(get_part(a[3], term == 0)),
            "r"(get_part(b0, term == 1)), "r"(get_part(b1, term == 1)));
    }
    for (int i = 0; i < 4; ++i) accumulators[i] += sum[i];
  } else {
    mma_m16n8k16<T>(accumulators, a, b0, b1);
  }
}

/// Rounds two values to f16 or bf16, and packs them into one register.
template <class T>
__device__ __forceinline__ uint32_t pack_pair(float low, float high) {
  if constexpr (std::is_same_v<T, __half>) {
    const __half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  }
}

__device__ __forceinline__ float quad_reduce_sum(float value) {
  for (int offset = 1; offset < 4; offset *= 2)
    value += __shfl_xor_sync(kFullWarpMask, value, offset);
  return value;
}

/// Transposes the [4, 4] pairs of a quad. `pairs[i]` holds two of the columns 8i to 8i + 7; lane t
/// of the quad receives columns 8t to 8t + 7, for one 16-byte store.
__device__ __forceinline__ uint4 transpose_quad(Fragment& pairs) {
#pragma unroll
  for (int offset = 1; offset < 4; offset *= 2) {
    const bool is_upper_lane = (get_lane() & offset) != 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if ((i & offset) != 0) continue;
      const uint32_t received =
          __shfl_xor_sync(kFullWarpMask, is_upper_lane ? pairs[i] : pairs[i + offset], offset);
      pairs[i] = is_upper_lane ? received : pairs[i];
      pairs[i + offset] = is_upper_lane ? pairs[i + offset] : received;
    }
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

}  // namespace gnomon::cuda
