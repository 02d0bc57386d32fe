#pragma once

#include <cuda_fp16.h>

#include <type_traits>

#include "kernels/cuda/hopper.cuh"

/// Hopper's asynchronous warpgroup GEMM: accumulators[64, N] += a[64, K] * b[N, K]^T. Each of the
/// four warps holds 16 rows of the accumulators. Within every 8 columns, lane 4g + t holds columns
/// 2t and 2t + 1 of rows g and g + 8, so a thread has N / 2 accumulators.
namespace gnomon::cuda::hopper {

/// Returns the descriptor of an unswizzled operand in shared memory, with the layout
/// [K bytes / 16, row_count, 16 bytes].
__device__ inline uint64_t make_descriptor(uint32_t address, uint32_t row_count) {
  constexpr uint64_t kCoreMatrixBytes = 128;  // 8 rows of 16 bytes.
  return (address & 0x3FFFF) >> 4 | uint64_t{row_count} << 16 | kCoreMatrixBytes >> 4 << 32;
}

/// Returns the descriptor of a swizzled operand with rows of 64 or 128 bytes. Adding n to a
/// descriptor advances its address by 16 n bytes.
template <int kRowBytes>
__device__ uint64_t make_swizzled_descriptor(uint32_t address) {
  constexpr uint64_t kSwizzleMode = kRowBytes == 128 ? 1 : 2;
  return (address & 0x3FFFF) >> 4 | uint64_t{1} << 16 | uint64_t{8 * kRowBytes} >> 4 << 32 |
         kSwizzleMode << 62;
}

/// Returns `descriptor` + `offset`, computed in 32 bits.
__device__ inline uint64_t advance_descriptor(uint64_t descriptor, uint32_t offset) {
  uint64_t result;
  asm("mov.b64 %0, {%1, %2};"
      : "=l"(result)
      : "r"(static_cast<uint32_t>(descriptor) + offset),
        "r"(static_cast<uint32_t>(descriptor >> 32)));
  return result;
}

__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
/// Blocks until at most `kMaxPendingCount` committed groups are in flight.
template <int kMaxPendingCount>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kMaxPendingCount) : "memory");
}

/// Prevents the compiler from moving a use of `registers` across an asynchronous wgmma.
template <class T>
__device__ __forceinline__ void fence_operand(T& registers) {
  if constexpr (std::is_array_v<T>) {
#pragma unroll
    for (size_t i = 0; i < std::extent_v<T>; ++i) fence_operand(registers[i]);
  } else if constexpr (std::is_same_v<T, float>) {
    asm volatile("" : "+f"(registers)::"memory");
  } else {
    asm volatile("" : "+r"(registers)::"memory");
  }
}

#define GNOMON_REGISTERS_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define GNOMON_REGISTERS_32 \
  GNOMON_REGISTERS_16       \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define GNOMON_REGISTERS_64                                                          \
  GNOMON_REGISTERS_32                                                                \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define GNOMON_REGISTERS_96                                                          \
  GNOMON_REGISTERS_64                                                                \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define GNOMON_OUTPUTS_4(constraint, i)                                                          \
  constraint(accumulators[i]), constraint(accumulators[i + 1]), constraint(accumulators[i + 2]), \
      constraint(accumulators[i + 3])
#define GNOMON_OUTPUTS_16(constraint, i)                                \
  GNOMON_OUTPUTS_4(constraint, i), GNOMON_OUTPUTS_4(constraint, i + 4), \
      GNOMON_OUTPUTS_4(constraint, i + 8), GNOMON_OUTPUTS_4(constraint, i + 12)
#define GNOMON_OUTPUTS_32(constraint, i) \
  GNOMON_OUTPUTS_16(constraint, i), GNOMON_OUTPUTS_16(constraint, i + 16)
#define GNOMON_OUTPUTS_64(constraint, i) \
  GNOMON_OUTPUTS_32(constraint, i), GNOMON_OUTPUTS_32(constraint, i + 32)
#define GNOMON_OUTPUTS_96(constraint, i) \
  GNOMON_OUTPUTS_64(constraint, i), GNOMON_OUTPUTS_32(constraint, i + 64)
/// `flag` and `operands` refer to the asm inputs, whose indices start at `count`.
#define GNOMON_WGMMA(count, constraint, shape, flag, operands, ...)                      \
  asm volatile("{\n.reg .pred scale_d;\nsetp.ne.b32 scale_d, " flag                      \
               ", 0;\nwgmma.mma_async.sync.aligned." shape " {" GNOMON_REGISTERS_##count \
               "}, " operands ";\n}"                                                     \
               : GNOMON_OUTPUTS_##count(constraint, 0)                                   \
               : "r"(int{accumulate}), __VA_ARGS__)
#define GNOMON_WGMMA_16_BIT(count, tile_n, ...)                               \
  if constexpr (std::is_same_v<T, __half> && kAccumulatorCount == count)      \
    GNOMON_WGMMA(count, "+f", "m64n" #tile_n "k16.f32.f16.f16", __VA_ARGS__); \
  else if constexpr (kAccumulatorCount == count)                              \
  GNOMON_WGMMA(count, "+f", "m64n" #tile_n "k16.f32.bf16.bf16", __VA_ARGS__)

/// N = 128, K = 32, with int8 operands in shared memory. Overwrites `accumulators` unless
/// `accumulate` is set.
__device__ __forceinline__ void wgmma_int8(int (&accumulators)[64], uint64_t a_descriptor,
                                           uint64_t b_descriptor, bool accumulate) {
  GNOMON_WGMMA(64, "+r", "m64n128k32.s32.s8.s8", "%64", "%65, %66, scale_d", "l"(a_descriptor),
               "l"(b_descriptor));
}

/// N = 128, K = 32, with e4m3 operands in shared memory. The sums keep only 13 mantissa bits.
__device__ __forceinline__ void wgmma_fp8(float (&accumulators)[64], uint64_t a_descriptor,
                                          uint64_t b_descriptor, bool accumulate = true) {
  GNOMON_WGMMA(64, "+f", "m64n128k32.f32.e4m3.e4m3", "%64", "%65, %66, scale_d, 1, 1",
               "l"(a_descriptor), "l"(b_descriptor));
}

/// N = 2 * kAccumulatorCount, K = 16, with f16 or bf16 operands in shared memory.
template <class T, int kAccumulatorCount>
__device__ __forceinline__ void wgmma(float (&accumulators)[kAccumulatorCount],
                                      uint64_t a_descriptor, uint64_t b_descriptor,
                                      bool accumulate = true) {
  static_assert(kAccumulatorCount == 32 || kAccumulatorCount == 64 || kAccumulatorCount == 96);
  GNOMON_WGMMA_16_BIT(64, 128, "%64", "%65, %66, scale_d, 1, 1, 0, 0", "l"(a_descriptor),
                      "l"(b_descriptor));
  GNOMON_WGMMA_16_BIT(32, 64, "%32", "%33, %34, scale_d, 1, 1, 0, 0", "l"(a_descriptor),
                      "l"(b_descriptor));
  GNOMON_WGMMA_16_BIT(96, 192, "%96", "%97, %98, scale_d, 1, 1, 0, 0", "l"(a_descriptor),
                      "l"(b_descriptor));
}

/// As above, with the fragment `a` in registers. If `kTransposeB` is set, b is [K, N].
template <class T, bool kTransposeB = false, int kAccumulatorCount>
__device__ __forceinline__ void wgmma(float (&accumulators)[kAccumulatorCount],
                                      const uint32_t (&a)[4], uint64_t b_descriptor,
                                      bool accumulate = true) {
  static_assert(kAccumulatorCount == 16 || kAccumulatorCount == 32 || kAccumulatorCount == 96);
#define GNOMON_INPUTS \
  "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b_descriptor), "n"(int{kTransposeB})
  GNOMON_WGMMA_16_BIT(16, 32, "%16", "{%17, %18, %19, %20}, %21, scale_d, 1, 1, %22",
                      GNOMON_INPUTS);
  GNOMON_WGMMA_16_BIT(32, 64, "%32", "{%33, %34, %35, %36}, %37, scale_d, 1, 1, %38",
                      GNOMON_INPUTS);
  GNOMON_WGMMA_16_BIT(96, 192, "%96", "{%97, %98, %99, %100}, %101, scale_d, 1, 1, %102",
                      GNOMON_INPUTS);
}

}  // namespace gnomon::cuda::hopper
