#pragma once

#include <cstdint>

#include "core/cuda/runtime.h"

/// Launch helpers and warp primitives for all kernels.
namespace gnomon::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kFullWarpMask = ~0U;

struct LaunchConfig {
  dim3 grid_size;
  unsigned block_size;
  cudaStream_t stream;
  size_t dynamic_shared_bytes = 0;
  unsigned cluster_size = 1;
};

/// Uses programmatic dependent launch where available: `kernel` may start while the previous kernel
/// in the stream is running, so it must call `wait_for_prior_grids` first.
template <class... Parameters, class... Arguments>
void launch_kernel(void (*kernel)(Parameters...), const LaunchConfig& config,
                   const Arguments&... arguments) {
  if (config.grid_size.x == 0 || config.grid_size.y == 0) return;
  const int ordinal = get_current_ordinal();
  const DeviceProperties properties(ordinal);
  if (config.dynamic_shared_bytes > size_t{40} << 10) {
    // Always set the maximum, because other threads launch the same kernel with other sizes.
    cudaFuncAttributes kernel_attributes{};
    check_status(cudaFuncGetAttributes(&kernel_attributes, kernel), "get a kernel's attributes");
    check_status(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      static_cast<int>(properties.max_shared_bytes_per_block -
                                                       kernel_attributes.sharedSizeBytes)),
                 "set a kernel's shared memory limit");
  }
  cudaLaunchAttribute attributes[] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                      {cudaLaunchAttributeClusterDimension}};
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].val.clusterDim = {config.cluster_size, 1, 1};
  const unsigned attribute_count = properties.compute_capability_major < 9 ? 0
                                   : config.cluster_size > 1               ? 2
                                                                           : 1;
  const cudaLaunchConfig_t runtime_config{
      config.grid_size, config.block_size, config.dynamic_shared_bytes,
      config.stream,    attributes,        attribute_count};
  check_status(cudaLaunchKernelEx(&runtime_config, kernel, static_cast<Parameters>(arguments)...),
               "launch a kernel");
}

/// Waits for the previous kernels in the stream. It also allows the next kernel to be scheduled,
/// which hides most of the launch latency between short kernels.
__device__ inline void wait_for_prior_grids() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

__device__ inline int get_lane() { return threadIdx.x % kWarpSize; }
/// As `get_lane`, but the compiler cannot hoist values that depend on it into long-lived registers.
__device__ inline int reload_lane() {
  uint32_t lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return static_cast<int>(lane % kWarpSize);
}
__device__ inline size_t get_global_warp_index() {
  return (size_t{blockIdx.x} * blockDim.x + threadIdx.x) / kWarpSize;
}

/// Launches one warp per item, with `item_count` rounded up to a multiple of 4.
inline LaunchConfig make_warp_per_item_config(size_t item_count, cudaStream_t stream) {
  constexpr unsigned kWarpsPerBlock = 4;
  return {static_cast<unsigned>((item_count + kWarpsPerBlock - 1) / kWarpsPerBlock),
          kWarpsPerBlock * kWarpSize, stream};
}

/// A butterfly reduction with lane offsets 16, 8, 4, 2, 1. Every lane receives the result.
template <class T>
__device__ T warp_reduce_sum(T value) {
  for (int offset = kWarpSize / 2; offset > 0; offset /= 2)
    value += __shfl_xor_sync(kFullWarpMask, value, offset);
  return value;
}

__device__ inline float warp_reduce_max(float value) {
  for (int offset = kWarpSize / 2; offset > 0; offset /= 2)
    value = fmaxf(value, __shfl_xor_sync(kFullWarpMask, value, offset));
  return value;
}

__device__ inline uint32_t to_shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Named barrier `index`, for `thread_count` threads. Unlike `__syncthreads`, it lets warps wait at
/// different instructions.
__device__ inline void sync_barrier(int index, int thread_count) {
  asm volatile("bar.sync %0, %1;" ::"r"(index), "r"(thread_count) : "memory");
}
__device__ inline void arrive_at_barrier(int index, int thread_count) {
  asm volatile("bar.arrive %0, %1;" ::"r"(index), "r"(thread_count) : "memory");
}

/// Starts a copy from global to shared memory. Zero-fills instead unless `is_valid`.
__device__ inline void copy_16_bytes_async(void* destination, const void* source,
                                           bool is_valid = true) {
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to_shared_address(destination)),
      "l"(source), "r"(is_valid ? 16 : 0)
      : "memory");
}
__device__ inline void commit_async_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
/// Blocks until at most `kMaxPendingCount` of this thread's committed groups are in flight.
template <int kMaxPendingCount>
__device__ void wait_for_async_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kMaxPendingCount) : "memory");
}

/// Thread `index` of `thread_count` prefetches its share of the bytes into the L2 cache.
__device__ inline void prefetch_bytes(const void* source, int byte_count, int index,
                                      int thread_count) {
  for (int offset = 128 * index; offset < byte_count; offset += 128 * thread_count)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(source) + offset));
}

}  // namespace gnomon::cuda
