// The warp-specialized scan for Hopper. A thread block has up to four groups of 64 queries, each
// with one consumer warpgroup, while a producer warp streams row blocks through a multistage
// pipeline. While one warpgroup runs its epilogue, the others issue wgmma. The queries stay in
// shared memory if they fit, and are otherwise streamed with the rows. Bound by tensor core
// throughput, and for a few queries by memory bandwidth.

#include <algorithm>

#include "search/cuda/threshold_filter.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/cuda/wgmma.cuh"
#endif

namespace gnomon::search::gpu {
namespace {

constexpr int kWarpsPerGroup = kGroupQueryCount / kWarpQueryCount;
constexpr int kMaxQueryGroupCount = 4;
/// The codes of a row block, and of a query group, for one stage.
constexpr int kRowTileBytes = kBlockRowCount * kStageRowBytes;
constexpr int kQueryTileBytes = kGroupQueryCount * kStageRowBytes;
constexpr int kMinStageCount = 4;
constexpr int kMaxStageCount = 10;
/// Reserved for the barriers and the candidate queues.
constexpr size_t kStaticSharedBytes = 9 << 10;

/// Shared memory holds the stages, and then the resident queries. A stage is a row tile, and then
/// each group's query tile unless the queries are resident.
struct StageLayout {
  int stage_count;
  int stage_bytes;
  bool are_queries_resident;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace hopper = cuda::hopper;
using hopper::PipelineState;

struct ScanBarriers {
  hopper::Mbarrier queries_loaded;
  hopper::Mbarrier full[kMaxStageCount];
  hopper::Mbarrier empty[kMaxStageCount];
};

__device__ __forceinline__ void accumulate_wgmma(AccumulatorFragment<int>& accumulators,
                                                 uint64_t queries, uint64_t rows, bool accumulate) {
  hopper::wgmma_int8(accumulators, queries, rows, accumulate);
}

__device__ __forceinline__ void accumulate_wgmma(AccumulatorFragment<float>& accumulators,
                                                 uint64_t queries, uint64_t rows, bool accumulate) {
  hopper::wgmma<__half>(accumulators, queries, rows, accumulate);
}

__device__ void run_scan_producer(const ScanParams& params, const StageLayout& layout,
                                  ScanBarriers& barriers, int8_t* stages, int first_group,
                                  int group_count) {
  const int k_tile_count = params.vectors.code_bytes / kStageRowBytes;
  const int group_bytes = k_tile_count * kQueryTileBytes;
  const int8_t* queries = params.query_codes + first_group * group_bytes;
  if (layout.are_queries_resident) {
    barriers.queries_loaded.arrive_and_load(stages + layout.stage_count * layout.stage_bytes,
                                            queries, group_count * group_bytes);
  }
  PipelineState pipeline{layout.stage_count};
  for (uint32_t scan_index = blockIdx.y; scan_index < params.block_count; scan_index += gridDim.y) {
    const int8_t* codes =
        params.vectors.codes + size_t{params.first_block + scan_index * params.block_stride} *
                                   k_tile_count * kRowTileBytes;
    for (int k_tile = 0; k_tile < k_tile_count; ++k_tile, pipeline.advance()) {
      int8_t* stage = stages + pipeline.stage * layout.stage_bytes;
      hopper::Mbarrier& full = barriers.full[pipeline.stage];
      barriers.empty[pipeline.stage].wait(pipeline.phase ^ 1);
      full.arrive_and_load(stage, codes + k_tile * kRowTileBytes, kRowTileBytes);
      for (int group = 0; !layout.are_queries_resident && group < group_count; ++group) {
        full.arrive_and_load(stage + kRowTileBytes + group * kQueryTileBytes,
                             queries + group * group_bytes + k_tile * kQueryTileBytes,
                             kQueryTileBytes);
      }
    }
  }
}

template <class Dot, bool kIsSampling>
__device__ __forceinline__ void run_scan_consumer(const ScanParams& params,
                                                  const StageLayout& layout, ScanBarriers& barriers,
                                                  uint32_t stages_address, int group,
                                                  ThresholdFilter<Dot, kIsSampling>& filter) {
  const int k_tile_count = params.vectors.code_bytes / kStageRowBytes;
  const uint32_t resident_queries_address = stages_address +
                                            layout.stage_count * layout.stage_bytes +
                                            group * k_tile_count * kQueryTileBytes;
  PipelineState pipeline{layout.stage_count};
  AccumulatorFragment<Dot> accumulators = {};
  if (layout.are_queries_resident) barriers.queries_loaded.wait(0);
  for (uint32_t scan_index = blockIdx.y; scan_index < params.block_count; scan_index += gridDim.y) {
    const BlockFactors factors = filter.load_factors(scan_index);
    int previous_stage = 0;
    hopper::fence_operand(accumulators);
    for (int k_tile = 0; k_tile < k_tile_count; ++k_tile) {
      const uint32_t rows_address = stages_address + pipeline.stage * layout.stage_bytes;
      const uint32_t queries_address = layout.are_queries_resident
                                           ? resident_queries_address + k_tile * kQueryTileBytes
                                           : rows_address + kRowTileBytes + group * kQueryTileBytes;
      barriers.full[pipeline.stage].wait(pipeline.phase);
      hopper::wgmma_fence();
#pragma unroll
      for (int offset = 0; offset < kStageRowBytes; offset += 32) {
        accumulate_wgmma(
            accumulators,
            hopper::make_descriptor(queries_address + offset * kGroupQueryCount, kGroupQueryCount),
            hopper::make_descriptor(rows_address + offset * kBlockRowCount, kBlockRowCount),
            k_tile + offset > 0);
      }
      hopper::wgmma_commit();
      hopper::wgmma_wait<1>();
      if (k_tile > 0 && get_lane() == 0) barriers.empty[previous_stage].arrive();
      previous_stage = pipeline.stage;
      pipeline.advance();
    }
    hopper::wgmma_wait<0>();
    hopper::fence_operand(accumulators);
    if (get_lane() == 0) barriers.empty[previous_stage].arrive();
    filter.process_block(accumulators, scan_index, factors);
  }
  filter.finish();
}
#endif

template <class Dot, bool kIsSampling>
__global__ void __launch_bounds__((kMaxQueryGroupCount * kWarpsPerGroup + 1) * kWarpSize, 1)
    hopper_scan_kernel(const __grid_constant__ ScanParams params, const StageLayout layout) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using Filter = ThresholdFilter<Dot, kIsSampling>;
  extern __shared__ __align__(128) int8_t stages[];
  __shared__ ScanBarriers barriers;
  __shared__ typename Filter::Queue queues[kMaxQueryGroupCount * kWarpsPerGroup];
  const int max_group_count = blockDim.x / kWarpSize / kWarpsPerGroup;
  const int first_group = blockIdx.x * max_group_count;
  const int group_count =
      min(max_group_count,
          static_cast<int>((params.queries.row_count + kGroupQueryCount - 1) / kGroupQueryCount) -
              first_group);
  // The shuffle lets the compiler prove that `warp` is warp-uniform.
  const int warp = __shfl_sync(kFullWarpMask, threadIdx.x / kWarpSize, 0);
  if (threadIdx.x == 0) {
    barriers.queries_loaded.init(1);
    for (int stage = 0; stage < layout.stage_count; ++stage) {
      barriers.full[stage].init(layout.are_queries_resident ? 1 : 1 + group_count);
      barriers.empty[stage].init(group_count * kWarpsPerGroup);
    }
    hopper::fence_async_proxy();
  }
  __syncthreads();
  cuda::wait_for_prior_grids();
  if (warp < group_count * kWarpsPerGroup) {
    Filter filter(params, first_group * kGroupQueryCount + warp * kWarpQueryCount, queues[warp]);
    run_scan_consumer(params, layout, barriers, cuda::to_shared_address(stages),
                      warp / kWarpsPerGroup, filter);
  } else if (threadIdx.x == blockDim.x - kWarpSize) {
    run_scan_producer(params, layout, barriers, stages, first_group, group_count);
  }
#else
  __trap();
#endif
}

}  // namespace

bool try_scan_on_hopper(const ScanParams& params, const cuda::DeviceProperties& properties,
                        cudaStream_t stream) {
  // For a few short queries, the mma.sync kernel starts sooner and has more warps to list
  // candidates.
  const int min_code_bytes = params.samples != nullptr ? 768 : 2048;
  if (properties.compute_capability_major != 9 ||
      (params.queries.row_count <= kWarpQueryCount && params.vectors.code_bytes < min_code_bytes))
    return false;
  const size_t max_shared_bytes = properties.max_shared_bytes_per_block - kStaticSharedBytes;
  const size_t group_bytes = size_t{kGroupQueryCount} * params.vectors.code_bytes;
  const size_t total_group_count = ceil_div(params.queries.row_count, kGroupQueryCount);
  const size_t tile_count = ceil_div(total_group_count, kMaxQueryGroupCount);
  const size_t group_count = ceil_div(total_group_count, tile_count);
  // Four streamed groups are faster than two resident ones.
  const bool are_queries_resident =
      group_count * group_bytes + kMinStageCount * kRowTileBytes <= max_shared_bytes;
  const size_t resident_bytes = are_queries_resident ? group_count * group_bytes : 0;
  const size_t stage_bytes =
      kRowTileBytes + (are_queries_resident ? 0 : group_count * kQueryTileBytes);
  const size_t stage_count =
      std::min<size_t>(kMaxStageCount, (max_shared_bytes - resident_bytes) / stage_bytes);
  // All query tiles read the same rows at about the same time, so each row is read from DRAM once.
  const size_t partition_count =
      std::clamp<size_t>(properties.multiprocessor_count / tile_count, 1, params.block_count);
  const auto kernel = params.samples != nullptr ? hopper_scan_kernel<int, true>
                      : params.vectors.code_type == CodeType::kInt8
                          ? hopper_scan_kernel<int, false>
                          : hopper_scan_kernel<float, false>;
  cuda::launch_kernel(kernel,
                      {dim3(tile_count, partition_count),
                       static_cast<unsigned>((group_count * kWarpsPerGroup + 1) * kWarpSize),
                       stream, resident_bytes + stage_count * stage_bytes},
                      params,
                      StageLayout{static_cast<int>(stage_count), static_cast<int>(stage_bytes),
                                  are_queries_resident});
  return true;
}

}  // namespace gnomon::search::gpu
