// Hopper's persistent GEMM, in f16, bf16 or fp8. A producer warp fills a pipeline by TMA. Two
// consumer warpgroups take alternate tiles, so that the epilogue of one overlaps the mainloop of
// the other. The two blocks of a cluster have adjacent tiles, and share one operand by multicast,
// because L2 bandwidth could not serve each separately.

#include <algorithm>

#include "core/cuda/tensor_map.h"
#include "encoder/cuda/gemm_tile.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/cuda/wgmma.cuh"
#endif

namespace gnomon::encoder::gpu {

constexpr int kStepRowBytes = 128;
/// Tensor maps have 16-bit elements, whatever the operands' type.
constexpr int kStepMapColumnCount = kStepRowBytes / 2;

/// A tile has 64 * `block_count` rows. The element type of the other matrices is T. In an anonymous
/// namespace, nvcc would warn about the members that only sm_90a uses.
template <class T, bool is_fp8, Epilogue epilogue, int block_count>
struct GemmVariant {
  using Element = T;
  static constexpr bool kIsFp8 = is_fp8;
  static constexpr Epilogue kEpilogue = epilogue;
  /// A gated fp8 tile is twice as wide, so that it has all the features of one scale.
  static constexpr int kWidthFactor = is_fp8 && epilogue == Epilogue::kGated ? 2 : 1;
  static constexpr int kRowCount = 64 * block_count / kWidthFactor;
  static constexpr int kColumnCount = kColumnMultiple * kWidthFactor;
  static constexpr int kOperandBytes = is_fp8 ? 1 : 2;
  static constexpr int kStepColumnCount = kStepRowBytes / kOperandBytes;
  using Tile = GemmTile<T, kRowCount / 64, kColumnCount / 32, is_fp8>;

  /// Each operand is two TMA boxes, so that each block of a cluster can load one of them.
  struct Stage {
    char inputs[2][kRowCount / 2 * kStepRowBytes];
    char weights[2][kColumnCount / 2 * kStepRowBytes];
  };
  static constexpr int kStageCount = (200 << 10) / sizeof(Stage);
};

namespace {

/// The grid of tile pairs. The tiles of a pair are in one row if they share the input, and else in
/// one column.
struct PairGrid {
  PairGrid(int tile_row_count, int tile_column_count, bool prefers_shared_input)
      : shares_input(prefers_shared_input && tile_column_count % 2 == 0),
        row_count(shares_input ? tile_row_count : (tile_row_count + 1) / 2),
        column_count(shares_input ? tile_column_count / 2 : tile_column_count) {}

  __host__ __device__ int get_pair_count() const { return row_count * column_count; }

  bool shares_input;
  int row_count;
  int column_count;
};

struct GemmTensorMaps {
  CUtensorMap input;
  CUtensorMap weights;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace hopper = cuda::hopper;

/// Returns the position of this block's tile of `pair`.
__device__ int2 get_block_tile(const PairGrid& grid, int pair) {
  const auto [column, row] = get_tile_position(pair, grid.row_count, grid.column_count);
  const int rank = blockIdx.x % 2;
  return grid.shares_input ? int2{2 * column + rank, row} : int2{column, 2 * row + rank};
}

template <class Variant>
struct GemmPipeline {
  static constexpr int kStageCount = Variant::kStageCount;

  typename Variant::Stage stages[kStageCount];
  hopper::Mbarrier full_barriers[kStageCount];
  hopper::Mbarrier empty_barriers[kStageCount];
};

template <class Variant>
__device__ __forceinline__ void run_gemm_producer(const GemmParams& params, const PairGrid& grid,
                                                  const GemmTensorMaps& maps,
                                                  GemmPipeline<Variant>& pipeline) {
  hopper::PipelineState state{pipeline.kStageCount};
  const int rank = blockIdx.x % 2;
  const int step_count = params.input_size / Variant::kStepColumnCount;
  for (int pair = blockIdx.x / 2; pair < grid.get_pair_count(); pair += gridDim.x / 2) {
    const int2 position = get_block_tile(grid, pair);
    for (int step = 0; step < step_count; ++step, state.advance()) {
      const int k = step * kStepMapColumnCount;
      hopper::Mbarrier& barrier = pipeline.full_barriers[state.stage];
      const auto load_operand = [&](auto& boxes, const CUtensorMap& map, int tile, bool is_shared) {
        constexpr int kBoxRowCount = sizeof boxes[0] / kStepRowBytes;
        if (is_shared)
          return barrier.multicast_tensor_box(boxes[rank], &map, k,
                                              (2 * tile + rank) * kBoxRowCount, 0);
        for (int box = 0; box < 2; ++box)
          barrier.load_tensor_box(boxes[box], &map, k, (2 * tile + box) * kBoxRowCount, 0);
      };
      pipeline.empty_barriers[state.stage].wait(state.phase ^ 1);
      barrier.arrive_and_expect_bytes(sizeof pipeline.stages[0]);
      load_operand(pipeline.stages[state.stage].inputs, maps.input, position.y, grid.shares_input);
      load_operand(pipeline.stages[state.stage].weights, maps.weights, position.x,
                   !grid.shares_input);
    }
  }
  // This block must not exit while the other block can still arrive at its mbarriers.
  for (int i = 0; i < pipeline.kStageCount; ++i, state.advance())
    pipeline.empty_barriers[state.stage].wait(state.phase ^ 1);
}

/// One consumer warpgroup. Its mainloop starts when that of the other has issued its last step.
template <class Variant>
class GemmConsumer {
  using Tile = typename Variant::Tile;
  using RowScales = float[Tile::kRowCount];

 public:
  __device__ GemmConsumer(const GemmParams& params, int warp, GemmPipeline<Variant>& pipeline)
      : params_(params),
        pipeline_(pipeline),
        index_(warp / 4),
        first_row_(warp % 4 * 16),
        step_count_(params.input_size / Variant::kStepColumnCount),
        first_descriptor_(hopper::make_swizzled_descriptor<kStepRowBytes>(
            cuda::to_shared_address(pipeline.stages))) {}

  __device__ __forceinline__ void run(int row_count, const PairGrid& grid) {
    const int cluster_count = gridDim.x / 2;
    // Otherwise the compiler serializes the wgmma instructions.
    __builtin_assume(step_count_ > 0);
    state_.advance(index_ * step_count_);
    for (int pair = blockIdx.x / 2 + index_ * cluster_count; pair < grid.get_pair_count();
         pair += 2 * cluster_count, state_.advance(step_count_)) {
      const int2 position = get_block_tile(grid, pair);
      Tile tile(params_, Variant::kEpilogue, row_count,
                position.y * Variant::kRowCount + first_row_, position.x * Variant::kColumnCount);
      if constexpr (!Variant::kIsFp8) {
        hopper::fence_operand(tile.accumulators);
        hopper::wgmma_fence();
      }
      const bool has_previous_pair = pair >= cluster_count;
      const bool has_next_pair = pair + cluster_count < grid.get_pair_count();
      if constexpr (Variant::kIsFp8) {
        multiply_fp8(tile, position.y * Variant::kRowCount, has_previous_pair, has_next_pair);
      } else {
        if (has_previous_pair) wait_for_other_consumer();
        multiply_16_bit(tile, has_next_pair);
      }
      tile.store_output();
    }
  }

 private:
  __device__ __forceinline__ void multiply_16_bit(Tile& tile, bool has_next_pair) {
#pragma unroll 1
    for (int step = 0; step < step_count_; ++step) {
      wait_for_stage();
      hopper::wgmma_fence();
#pragma unroll
      for (int i = 0; i < kInstructionsPerStep * Tile::kChunkCount; ++i) {
        const int chunk = i % Tile::kChunkCount;
        const auto [input, weights] = get_descriptors(chunk, i / Tile::kChunkCount);
        hopper::wgmma<typename Variant::Element>(tile.accumulators[chunk], input, weights);
      }
      hopper::wgmma_commit();
      hopper::wgmma_wait<1>();
      if (step > 0) release_previous_stage();
      advance_stage();
    }
    finish_mainloop(tile, has_next_pair);
  }

  /// The accumulators are in units of the current step's input scales. One chunk is converted to
  /// them while the tensor cores work on the other.
  __device__ __forceinline__ void multiply_fp8(Tile& tile, int tile_row, bool has_previous_pair,
                                               bool has_next_pair) {
    // ptxas serializes every wgmma if accumulators are accessed after two branches have joined with
    // one in flight, so each iteration ends with none. Longer ones miss the instruction cache.
    constexpr int kStepsPerIteration = 3;
    const QuantizedRows& input = params_.quantized_input;
    const float* first_scales = input.scales + tile_row + first_row_ + get_lane() / 4;
    // Scales are loaded one iteration early, which hides the latency.
    const auto load_scales = [&](int step, RowScales& scales) {
      const float* source = first_scales + min(step, step_count_ - 1) * input.scale_stride;
#pragma unroll
      for (int row = 0; row < Tile::kRowCount; ++row)
        scales[row] = __ldg(source + Tile::get_row_offset(row));
    };
    RowScales scales;
    RowScales next_scales[kStepsPerIteration];
    load_scales(0, scales);
#pragma unroll
    for (int i = 0; i < kStepsPerIteration; ++i) load_scales(1 + i, next_scales[i]);
    if (has_previous_pair) wait_for_other_consumer();
    wait_for_stage();
    multiply_chunk(tile, 0, /*is_first=*/true);
    multiply_chunk(tile, 1, /*is_first=*/true);
    advance_stage();
    int step = 1;
    if (step == step_count_) {
      finish_mainloop(tile, has_next_pair);
    } else {
      hopper::wgmma_wait<0>();
    }
#pragma unroll 1
    while (step < step_count_) {
      RowScales ratios[kStepsPerIteration];
#pragma unroll
      for (int i = 0; i < kStepsPerIteration; ++i) {
#pragma unroll
        for (int row = 0; row < Tile::kRowCount; ++row) {
          ratios[i][row] = divide_powers_of_two(scales[row], next_scales[i][row]);
          scales[row] = next_scales[i][row];
        }
      }
      hopper::fence_operand(ratios);
      if (step + kStepsPerIteration < step_count_) {
#pragma unroll
        for (int i = 0; i < kStepsPerIteration; ++i)
          load_scales(step + kStepsPerIteration + i, next_scales[i]);
      }
#pragma unroll
      for (int i = 0; i < kStepsPerIteration; ++i) {
        wait_for_stage();
#pragma unroll
        for (int chunk = 0; chunk < 2; ++chunk) {
          if (i > 0 || chunk > 0) hopper::wgmma_wait<1>();
          if (chunk > 0) release_previous_stage();
          hopper::fence_operand(tile.accumulators[chunk]);
          tile.scale_chunk(chunk, ratios[i]);
          multiply_chunk(tile, chunk, /*is_first=*/false);
        }
        advance_stage();
        if (++step == step_count_) {
          finish_mainloop(tile, has_next_pair);
          break;
        }
        if (i + 1 == kStepsPerIteration) hopper::wgmma_wait<0>();
      }
    }
    tile.dequantize(scales);
  }

  __device__ static float divide_powers_of_two(float dividend, float divisor) {
    return __uint_as_float(__float_as_uint(dividend) - __float_as_uint(divisor) +
                           __float_as_uint(1));
  }

  __device__ __forceinline__ void multiply_chunk(Tile& tile, int chunk, bool is_first) const {
    if (!is_first) hopper::fence_operand(tile.accumulators[chunk]);
    hopper::wgmma_fence();
#pragma unroll
    for (int k = 0; k < kInstructionsPerStep; ++k) {
      const auto [input, weights] = get_descriptors(chunk, k);
      hopper::wgmma_fp8(tile.accumulators[chunk], input, weights, !is_first || k > 0);
    }
    hopper::wgmma_commit();
  }

  /// Returns those of the input (x) and the weights (y) of instruction `k` of a step.
  __device__ __forceinline__ ulonglong2 get_descriptors(int chunk, int k) const {
    using Stage = typename Variant::Stage;
    constexpr int kChunkInputBytes = (Variant::kRowCount - 64) * kStepRowBytes;
    constexpr int kChunkWeightBytes = (Variant::kColumnCount - 128) * kStepRowBytes;
    const int offset = state_.stage * (sizeof(Stage) / 16) + 2 * k;
    return {
        hopper::advance_descriptor(first_descriptor_, offset + chunk * kChunkInputBytes / 16),
        hopper::advance_descriptor(
            first_descriptor_, offset + (sizeof(Stage::inputs) + chunk * kChunkWeightBytes) / 16)};
  }

  __device__ __forceinline__ void wait_for_other_consumer() const {
    cuda::sync_barrier(1 + index_, 2 * kWarpgroupSize);
  }
  __device__ __forceinline__ void wait_for_stage() const {
    pipeline_.full_barriers[state_.stage].wait(state_.phase);
  }
  __device__ __forceinline__ void advance_stage() {
    previous_stage_ = state_.stage;
    state_.advance();
  }
  __device__ __forceinline__ void release_previous_stage() const {
    if (get_lane() < 2) pipeline_.empty_barriers[previous_stage_].arrive_remote(get_lane());
  }
  __device__ __forceinline__ void finish_mainloop(Tile& tile, bool has_next_pair) const {
    if (has_next_pair) cuda::arrive_at_barrier(2 - index_, 2 * kWarpgroupSize);
    hopper::wgmma_wait<0>();
    hopper::fence_operand(tile.accumulators);
    release_previous_stage();
  }

  static constexpr int kInstructionsPerStep = kStepRowBytes / 32;

  const GemmParams& params_;
  GemmPipeline<Variant>& pipeline_;
  int index_;
  /// Of this warp, within a tile.
  int first_row_;
  int step_count_;
  uint64_t first_descriptor_;
  hopper::PipelineState state_{Variant::kStageCount};
  int previous_stage_ = 0;
};
#endif

template <class Variant>
__global__ void __launch_bounds__(3 * kWarpgroupSize, 1)
    hopper_gemm_kernel(const __grid_constant__ GemmParams params, int row_count,
                       const PairGrid grid, const __grid_constant__ GemmTensorMaps maps) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char shared_memory[];
  auto& pipeline = *reinterpret_cast<GemmPipeline<Variant>*>(shared_memory);
  if (threadIdx.x < pipeline.kStageCount) {
    pipeline.full_barriers[threadIdx.x].init(1);
    // The four warps of one consumer, in each block of the cluster.
    pipeline.empty_barriers[threadIdx.x].init(8);
  }
  if (threadIdx.x == 2 * kWarpgroupSize) {
    hopper::prefetch_tensor_map(&maps.input);
    hopper::prefetch_tensor_map(&maps.weights);
  }
  hopper::sync_cluster();
  cuda::wait_for_prior_grids();
  const int warp = __shfl_sync(kFullWarpMask, threadIdx.x / kWarpSize, 0);
  if (warp >= 8) {
    hopper::lower_register_limit<40>();
    if (warp == 8 && hopper::elect_one()) run_gemm_producer(params, grid, maps, pipeline);
  } else {
    hopper::raise_register_limit<232>();
    GemmConsumer<Variant>(params, warp, pipeline).run(row_count, grid);
  }
#else
  __trap();
#endif
}

template <class Variant>
void launch_hopper_gemm_variant(const LaunchContext& context, const GemmParams& params) {
  const PairGrid grid(static_cast<int>(ceil_div(context.row_count, Variant::kRowCount)),
                      params.output_size / Variant::kColumnCount, Variant::kWidthFactor == 1);
  const auto make_map = [&](Rows rows, cuuint64_t row_count, int tile_row_count) {
    const cuuint64_t column_count = params.input_size * Variant::kOperandBytes / 2;
    return cuda::make_tensor_map(rows.values, {column_count, row_count, 1},
                                 rows.stride * Variant::kOperandBytes / 2, kStepMapColumnCount,
                                 tile_row_count / 2);
  };
  const Rows input = Variant::kIsFp8
                         ? Rows{params.quantized_input.values, params.quantized_input.stride}
                         : params.input;
  const GemmTensorMaps maps{make_map(input, context.row_count, Variant::kRowCount),
                            make_map({const_cast<void*>(params.weights), params.input_size},
                                     params.output_size, Variant::kColumnCount)};
  const unsigned cluster_count =
      std::min(grid.get_pair_count(), context.properties.multiprocessor_count / 2);
  constexpr size_t kStageBytes = sizeof(typename Variant::Stage) + 2 * sizeof(uint64_t);
  cuda::launch_kernel(hopper_gemm_kernel<Variant>,
                      {2 * cluster_count, 3 * kWarpgroupSize, context.stream,
                       Variant::kStageCount * kStageBytes, 2},
                      params, context.row_count, grid, maps);
}

template <class T, bool kIsFp8, int kBlockCount>
void dispatch_hopper_epilogue(const LaunchContext& context, const GemmParams& params) {
  using enum Epilogue;
  const auto launch = [&]<Epilogue kEpilogue>() {
    launch_hopper_gemm_variant<GemmVariant<T, kIsFp8, kEpilogue, kBlockCount>>(context, params);
  };
  switch (params.epilogue) {
    case kLinear:
      return launch.template operator()<kLinear>();
    case kActivation:
      return launch.template operator()<kActivation>();
    case kGated:
      return launch.template operator()<kGated>();
    case kResidual:
      return launch.template operator()<kResidual>();
  }
}

}  // namespace

void launch_hopper_gemm(const LaunchContext& context, const GemmParams& params, int block_count) {
  if (params.weight_scales != nullptr)
    return dispatch_hopper_epilogue<__half, true, 2>(context, params);
  dispatch_16_bit_type(context.precision, [&]<class T>(T) {
    (block_count == 1 ? dispatch_hopper_epilogue<T, false, 1>
                      : dispatch_hopper_epilogue<T, false, 2>)(context, params);
  });
}

}  // namespace gnomon::encoder::gpu
