// The scan for a few queries, and for any query count before Hopper. A warp multiplies 16
// queries by one row block with mma.sync, loading both from global memory directly into registers.
// A dot product is invariant under a permutation of the columns, so each lane loads entire
// 16-byte slices. Bound by memory bandwidth.

#include <algorithm>

#include "kernels/cuda/mma.cuh"
#include "search/cuda/threshold_filter.cuh"

namespace gnomon::search::gpu {
namespace {

constexpr int kScanWarpCount = 4;
constexpr int kScanBlocksPerMultiprocessor = 3;

/// 16 queries by 8 rows, over 32 bytes of codes.
__device__ __forceinline__ void accumulate_mma(int* sums, int a0, int a1, int a2, int a3, int b0,
                                               int b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, "
      "%9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void accumulate_mma(float* sums, int a0, int a1, int a2, int a3, int b0,
                                               int b1) {
  const cuda::Fragment a = {uint32_t(a0), uint32_t(a1), uint32_t(a2), uint32_t(a3)};
  cuda::mma_m16n8k16<__half>(sums, a, b0, b1);
}

template <class Dot, bool kIsSampling>
__global__ void __launch_bounds__(kScanWarpCount* kWarpSize, kScanBlocksPerMultiprocessor)
    scan_kernel(const __grid_constant__ ScanParams params, uint32_t query_tile_count,
                uint32_t partition_count) {
  cuda::wait_for_prior_grids();
  __shared__ typename ThresholdFilter<Dot, kIsSampling>::Queue queues[kScanWarpCount];
  // Adjacent warps process the same row block for different queries, so they share its cache lines.
  const uint32_t first_query = cuda::get_global_warp_index() % query_tile_count * kWarpQueryCount;
  const uint32_t partition = cuda::get_global_warp_index() / query_tile_count;
  if (partition >= partition_count) return;
  ThresholdFilter<Dot, kIsSampling> filter(params, first_query, queues[threadIdx.x / kWarpSize]);
  const int slice_count = params.vectors.code_bytes / kSliceBytes;
  const int4* queries = reinterpret_cast<const int4*>(params.query_codes) +
                        size_t{first_query} / kGroupQueryCount * kGroupQueryCount * slice_count +
                        first_query % kGroupQueryCount + get_lane() / 4;
  for (uint32_t scan_index = partition; scan_index < params.block_count;
       scan_index += partition_count) {
    const BlockFactors factors = filter.load_factors(scan_index);
    const int4* rows = reinterpret_cast<const int4*>(params.vectors.codes) +
                       size_t{filter.get_block_index(scan_index)} * kBlockRowCount * slice_count +
                       get_lane() / 4;
    AccumulatorFragment<Dot> accumulators = {};
#pragma unroll 1
    for (int slice = get_lane() % 4; slice < slice_count; slice += 4) {
      int4 codes[kBlockRowCount / 8];
#pragma unroll
      for (int j = 0; j < kBlockRowCount / 8; ++j)
        codes[j] = __ldg(rows + slice * kBlockRowCount + 8 * j);
      const int4 first_half = queries[slice * kGroupQueryCount];
      const int4 second_half = queries[slice * kGroupQueryCount + 8];
#pragma unroll
      for (int j = 0; j < kBlockRowCount / 8; ++j) {
        accumulate_mma(accumulators + 4 * j, first_half.x, second_half.x, first_half.y,
                       second_half.y, codes[j].x, codes[j].y);
        accumulate_mma(accumulators + 4 * j, first_half.z, second_half.z, first_half.w,
                       second_half.w, codes[j].z, codes[j].w);
      }
    }
    filter.process_block(accumulators, scan_index, factors);
  }
  filter.finish();
}

}  // namespace

void scan_segment(const ScanParams& params, const cuda::DeviceProperties& properties,
                  cudaStream_t stream) {
  if (params.block_count == 0 || try_scan_on_hopper(params, properties, stream)) return;
  const uint32_t query_tile_count =
      (params.queries.row_count + kWarpQueryCount - 1) / kWarpQueryCount;
  const uint32_t max_partition_count =
      std::max(properties.multiprocessor_count * kScanBlocksPerMultiprocessor * kScanWarpCount /
                   query_tile_count,
               1U);
  // Uses the fewest partitions that need `iteration_count` iterations, so that the last one is
  // full.
  const uint32_t iteration_count =
      (params.block_count + max_partition_count - 1) / max_partition_count;
  const uint32_t partition_count = (params.block_count + iteration_count - 1) / iteration_count;
  const auto kernel = params.samples != nullptr                     ? scan_kernel<int, true>
                      : params.vectors.code_type == CodeType::kInt8 ? scan_kernel<int, false>
                                                                    : scan_kernel<float, false>;
  cuda::launch_kernel(kernel,
                      {(query_tile_count * partition_count + kScanWarpCount - 1) / kScanWarpCount,
                       kScanWarpCount * kWarpSize, stream},
                      params, query_tile_count, partition_count);
}

}  // namespace gnomon::search::gpu
