// Persistent, warp-specialized attention for large micro-batches on Hopper, in f16 or bf16. A work
// item is one head of a tile of 128 queries, which halves the L2 traffic for K and V relative
// to 64. Each pipeline has a producer warp, which claims work items and loads them by TMA,
// prefetching across items. Small heads are bound by memory and by the exponentials.

#include "core/cuda/tensor_map.h"
#include "encoder/cuda/online_softmax.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/cuda/wgmma.cuh"
#endif

namespace gnomon::encoder::gpu {
namespace {

constexpr int kBoxRows = 64;
static_assert(kBoxRows == kKeyTileSize && 2 * kBoxRows == kHopperQueryTileSize);

/// The buffers of one pipeline. With small heads a warpgroup has its own pipeline and both halves
/// of a query tile. With large heads, two warpgroups share a pipeline and have one half each.
template <int kHeadDim>
struct AttentionBuffers {
  static constexpr int kPipelineCount = kHeadDim == 32 ? 4 : kHeadDim == 64 ? 3 : 1;
  static constexpr int kConsumersPerPipeline = kHeadDim <= 64 ? 1 : 2;
  static constexpr int kConsumerCount = kPipelineCount * kConsumersPerPipeline;
  static constexpr int kQueryStageCount = kHeadDim == 32 || kHeadDim == 128 ? 2 : 1;
  static constexpr int kKeyStageCount = kHeadDim == 64 ? 3 : kHeadDim == 256 ? 2 : 4;
  static constexpr int kBoxColumns = kHeadDim < 64 ? kHeadDim : 64;
  static constexpr int kRowBytes = 2 * kBoxColumns;

  /// [kBoxRows, kHeadDim], as swizzled TMA boxes.
  using HeadTile = char[kHeadDim / kBoxColumns][kBoxRows * kRowBytes];

  HeadTile queries[kQueryStageCount][2];
  HeadTile keys_and_values[kKeyStageCount][2];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace hopper = cuda::hopper;

struct StageBarriers {
  hopper::Mbarrier full;
  hopper::Mbarrier empty;
};

struct AttentionPipeline {
  /// The work item of each query stage. A negative head terminates the consumers.
  QueryTile tiles[2];
  int head_indices[2];
  StageBarriers query_barriers[2];
  StageBarriers key_barriers[4];
};

template <int kHeadDim>
__device__ __forceinline__ void run_attention_producer(const AttentionParams& params,
                                                       const CUtensorMap& tensor_map,
                                                       int pipeline_index,
                                                       AttentionPipeline& pipeline,
                                                       AttentionBuffers<kHeadDim>& buffers) {
  using Buffers = AttentionBuffers<kHeadDim>;
  hopper::PipelineState query_state{Buffers::kQueryStageCount};
  hopper::PipelineState key_state{Buffers::kKeyStageCount};
  const uint32_t item_count = params.tiles.schedule->tile_count * params.head_count;
  for (uint32_t item = pipeline_index * gridDim.x + blockIdx.x; item < item_count;) {
    const QueryTile tile = params.tiles.tiles[item / params.head_count];
    const int head = item % params.head_count;
    const auto load_head_tile = [&](hopper::Mbarrier& barrier, typename Buffers::HeadTile& boxes,
                                    int column, int first_token) {
      const int row_count = min(tile.sequence_length - first_token, kBoxRows);
      for (auto& box : boxes) {
        barrier.load_tensor_box(box, &tensor_map, column, kBoxRows - row_count,
                                tile.first_row + first_token + row_count);
        column += Buffers::kBoxColumns;
      }
    };
    // Each item increments the counter once, so it wraps to 0 after the last item.
    const auto claim_next_item = [&] {
      item = Buffers::kPipelineCount * gridDim.x +
             atomicInc(&params.tiles.schedule->work_counter, item_count - 1);
    };
    if (tile.sequence_length == 0) {
      claim_next_item();
      continue;
    }

    auto& [full, empty] = pipeline.query_barriers[query_state.stage];
    const int half_count = tile.first_query + kBoxRows < tile.sequence_length ? 2 : 1;
    empty.wait(query_state.phase ^ 1);
    pipeline.tiles[query_state.stage] = tile;
    pipeline.head_indices[query_state.stage] = head;
    full.arrive_and_expect_bytes(half_count * sizeof(typename Buffers::HeadTile));
    for (int half = 0; half < half_count; ++half)
      load_head_tile(full, buffers.queries[query_state.stage][half], head * kHeadDim,
                     tile.first_query + half * kBoxRows);
    query_state.advance();

    const KeyRange range(params, tile.sequence_length, tile.first_query, kHopperQueryTileSize);
    const int kv_column = head / params.group_size * kHeadDim;
    for (int key = range.begin; key < range.end; key += kKeyTileSize, key_state.advance()) {
      if (key + kKeyTileSize >= range.end) claim_next_item();
      StageBarriers& barriers = pipeline.key_barriers[key_state.stage];
      auto& [keys, values] = buffers.keys_and_values[key_state.stage];
      barriers.empty.wait(key_state.phase ^ 1);
      barriers.full.arrive_and_expect_bytes(sizeof keys + sizeof values);
      load_head_tile(barriers.full, keys, params.layout.key_offset + kv_column, key);
      load_head_tile(barriers.full, values, params.layout.value_offset + kv_column, key);
    }
  }
  pipeline.query_barriers[query_state.stage].empty.wait(query_state.phase ^ 1);
  pipeline.head_indices[query_state.stage] = -1;
  pipeline.query_barriers[query_state.stage].full.arrive();
}

/// A warpgroup's state for 64 queries.
template <class T, int kHeadDim>
class QueryBox {
  using Buffers = AttentionBuffers<kHeadDim>;
  using HeadTile = typename Buffers::HeadTile;
  static constexpr int kRowBytes = Buffers::kRowBytes;

 public:
  /// The accumulators of the largest head leave no registers for the queries.
  static constexpr bool kLoadsQueries = kHeadDim < 256;

  OnlineSoftmax<T, kHeadDim> softmax;

  /// This warp takes the 16 rows from `row_offset` on.
  __device__ __forceinline__ void load_queries(const HeadTile& queries, int row_offset) {
    const int lane = cuda::reload_lane();
    query_descriptor_ = make_descriptor(queries);
#pragma unroll
    for (int i = 0; kLoadsQueries && i < kHeadDim / 16; ++i) {
      const uint32_t offset = (row_offset + lane % 16) * kRowBytes + i % 4 * 32 + lane / 16 * 16;
      load_fragment<false>(queries_[i], queries[i / 4] + hopper::swizzle_offset<kRowBytes>(offset));
    }
  }

  /// One mainloop iteration: S = Q * K^T, P = softmax(S), O += P * V. A warp whose `mask` hides
  /// every key must still execute its warpgroup's wgmma instructions.
  __device__ __forceinline__ void accumulate(const AttentionParams& params, const KeyTileMask& mask,
                                             int bias_offset, const HeadTile (&stage)[2]) {
    constexpr int kBoxOffset = kBoxRows * kRowBytes / 16;
    const uint64_t key_descriptor = make_descriptor(stage[0]);
    const uint64_t value_descriptor =
        hopper::advance_descriptor(key_descriptor, sizeof(HeadTile) / 16);
    float scores[kKeyTileSize / 2];
    hopper::wgmma_fence();
#pragma unroll
    for (int i = 0; i < kHeadDim / 16; ++i) {
      const int offset = i / 4 * kBoxOffset + i % 4 * 2;
      if constexpr (kLoadsQueries) {
        hopper::wgmma<T>(scores, queries_[i], hopper::advance_descriptor(key_descriptor, offset),
                         i > 0);
      } else {
        hopper::wgmma<T>(scores, hopper::advance_descriptor(query_descriptor_, offset),
                         hopper::advance_descriptor(key_descriptor, offset), i > 0);
      }
    }
    hopper::wgmma_commit();
    hopper::wgmma_wait<0>();
    hopper::fence_operand(scores);
    Fragment probabilities[kKeyFragmentCount];
    softmax.compute_softmax(params, mask, bias_offset, scores, probabilities);
    hopper::fence_operand(probabilities);
    hopper::fence_operand(softmax.accumulators);
    hopper::wgmma_fence();
#pragma unroll
    for (int i = 0; i < kKeyFragmentCount; ++i) {
#pragma unroll
      for (int box = 0; box < kHeadDim / Buffers::kBoxColumns; ++box)
        hopper::wgmma<T, true>(
            softmax.accumulators[box], probabilities[i],
            hopper::advance_descriptor(value_descriptor, box * kBoxOffset + i * kRowBytes));
    }
    hopper::wgmma_commit();
    hopper::wgmma_wait<0>();
    hopper::fence_operand(softmax.accumulators);
  }

 private:
  __device__ static uint64_t make_descriptor(const HeadTile& tile) {
    return hopper::make_swizzled_descriptor<kRowBytes>(cuda::to_shared_address(tile));
  }

  Fragment queries_[kHeadDim / 16];
  uint64_t query_descriptor_;
};

template <class T, int kHeadDim>
__device__ __forceinline__ void run_attention_consumer(const AttentionParams& params, int warp,
                                                       AttentionPipeline& pipeline,
                                                       AttentionBuffers<kHeadDim>& buffers) {
  using Buffers = AttentionBuffers<kHeadDim>;
  using Box = QueryBox<T, kHeadDim>;
  constexpr int kBoxCount = 2 / Buffers::kConsumersPerPipeline;
  const int first_half = warp / 4 % Buffers::kConsumersPerPipeline;
  hopper::PipelineState query_state{Buffers::kQueryStageCount};
  hopper::PipelineState key_state{Buffers::kKeyStageCount};
  const auto release_stage = [&](StageBarriers* barriers, hopper::PipelineState& state) {
    __syncwarp();
    if (get_lane() == 0) barriers[state.stage].empty.arrive();
    state.advance();
  };
  for (;;) {
    pipeline.query_barriers[query_state.stage].full.wait(query_state.phase);
    // Only lane 0, which releases the stage, reads the work item. The shuffles also let the
    // compiler treat the values as warp-uniform.
    const int head = __shfl_sync(kFullWarpMask,
                                 get_lane() == 0 ? pipeline.head_indices[query_state.stage] : 0, 0);
    if (head < 0) return;
    const QueryTile tile = get_lane() == 0 ? pipeline.tiles[query_state.stage] : QueryTile{};
    const int length = __shfl_sync(kFullWarpMask, tile.sequence_length, 0);
    const int first_query = __shfl_sync(kFullWarpMask, tile.first_query, 0);
    const int first_row = __shfl_sync(kFullWarpMask, tile.first_row, 0);
    const auto get_box_query = [&](int box) { return first_query + (first_half + box) * kBoxRows; };
    // Rotating by head balances the warps, because a short sequence has only a tile's first rows.
    const int row_offset = (Box::kLoadsQueries ? warp + head : warp) % 4 * 16;
    Box boxes[kBoxCount];
#pragma unroll
    for (int box = 0; box < kBoxCount; ++box) {
      const int half = get_box_query(box) < length ? first_half + box : 0;
      boxes[box].load_queries(buffers.queries[query_state.stage][half], row_offset);
    }
    if constexpr (Box::kLoadsQueries) {
      // Without this fence, the next TMA load can overwrite the stage before ldmatrix has read it.
      hopper::fence_async_proxy();
      release_stage(pipeline.query_barriers, query_state);
    }
    const KeyRange range(params, length, first_query, kHopperQueryTileSize);
    for (int key = range.begin; key < range.end; key += kKeyTileSize) {
      pipeline.key_barriers[key_state.stage].full.wait(key_state.phase);
#pragma unroll
      for (int box = 0; box < kBoxCount; ++box) {
        if (!KeyRange(params, length, get_box_query(box), kBoxRows).intersects(key, kKeyTileSize))
          continue;
        const int query = get_box_query(box) + row_offset;
        boxes[box].accumulate(params, KeyTileMask(params, length, query, key),
                              head * params.bias_stride + query - key,
                              buffers.keys_and_values[key_state.stage]);
      }
      release_stage(pipeline.key_barriers, key_state);
    }
    if constexpr (!Box::kLoadsQueries) release_stage(pipeline.query_barriers, query_state);
    // The compiler does not unroll this as a loop, which would put `boxes` in local memory.
    const auto store_box = [&](int box) {
      const int query = get_box_query(box) + row_offset;
      if (query >= length) return;
      if constexpr (std::is_same_v<T, __half> && kHeadDim >= kColumnMultiple) {
        if (params.quantized_output.values != nullptr)
          return boxes[box].softmax.store_output(params.quantized_output, first_row + query,
                                                 head * kHeadDim, length - query);
      }
      boxes[box].softmax.store_output(static_cast<T*>(params.qkv.values) +
                                          int64_t{first_row + query} * params.qkv.stride +
                                          head * kHeadDim,
                                      params.qkv.stride, length - query);
    };
    store_box(0);
    if constexpr (kBoxCount == 2) store_box(1);
    // Without it, the compiler treats the whole loop as divergent, and uses no uniform registers.
    __syncwarp();
  }
}
#endif

/// The last warpgroup of a block holds the producer warps.
template <class T, int kHeadDim>
__global__ void __launch_bounds__((AttentionBuffers<kHeadDim>::kConsumerCount + 1) * kWarpgroupSize,
                                  1)
    hopper_attention_kernel(const __grid_constant__ AttentionParams params,
                            const __grid_constant__ CUtensorMap tensor_map) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using Buffers = AttentionBuffers<kHeadDim>;
  extern __shared__ __align__(1024) char shared_memory[];
  auto* buffers = reinterpret_cast<Buffers*>(shared_memory);
  __shared__ AttentionPipeline pipelines[Buffers::kPipelineCount];
  if (threadIdx.x < Buffers::kPipelineCount) {
    const auto init_barriers = [](auto& stages) {
      for (auto& [full, empty] : stages) {
        full.init(1);
        empty.init(4 * Buffers::kConsumersPerPipeline);
      }
    };
    init_barriers(pipelines[threadIdx.x].query_barriers);
    init_barriers(pipelines[threadIdx.x].key_barriers);
    hopper::fence_async_proxy();
  }
  __syncthreads();
  cuda::wait_for_prior_grids();
  const int warp = __shfl_sync(kFullWarpMask, threadIdx.x / kWarpSize, 0);
  if (warp / 4 == Buffers::kConsumerCount) {
    hopper::lower_register_limit<kHeadDim <= 64 ? 32 : 40>();
    const int index = warp % 4;
    if (index < Buffers::kPipelineCount && hopper::elect_one())
      run_attention_producer(params, tensor_map, index, pipelines[index], buffers[index]);
  } else {
    hopper::raise_register_limit<kHeadDim == 32 ? 112 : kHeadDim == 64 ? 160 : 232>();
    const int index = warp / 4 / Buffers::kConsumersPerPipeline;
    run_attention_consumer<T>(params, warp, pipelines[index], buffers[index]);
  }
#else
  __trap();
#endif
}

}  // namespace

void launch_hopper_attention(const LaunchContext& context, const AttentionParams& params) {
  dispatch_attention_variant<kMaxSinglePassHeadDim>(
      context.precision, params.layout.head_dim, [&]<class T, class HeadDim>(T, HeadDim) {
        using Buffers = AttentionBuffers<HeadDim::value>;
        const auto stride = static_cast<cuuint64_t>(params.qkv.stride);
        // Axis y has an extent of one box. A box at y = kBoxRows - n therefore has n rows in
        // bounds, and TMA zero-fills the others instead of reading the next sequence.
        const CUtensorMap tensor_map = cuda::make_tensor_map(
            static_cast<const T*>(params.qkv.values) - kBoxRows * stride,
            {stride, kBoxRows, static_cast<cuuint64_t>(context.row_count) + 1}, stride,
            Buffers::kBoxColumns, kBoxRows);
        cuda::launch_kernel(hopper_attention_kernel<T, HeadDim::value>,
                            {static_cast<unsigned>(context.properties.multiprocessor_count),
                             (Buffers::kConsumerCount + 1) * kWarpgroupSize, context.stream,
                             Buffers::kPipelineCount * sizeof(Buffers)},
                            params, tensor_map);
      });
}

}  // namespace gnomon::encoder::gpu
