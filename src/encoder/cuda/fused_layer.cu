// All of a transformer layer except attention in one kernel, for hidden_size 384 on Hopper.
// With K = 384 a GEMM is too short to hide its loads and stores, so intermediate activations stay
// on the multiprocessor: each of two warpgroups keeps 64 rows in registers, and a copy in shared
// memory as the next GEMM's A operand. Weights stream through a 5-stage pipeline. The two blocks of
// a cluster fill it by TMA multicast, because L2 bandwidth could not serve each block separately.
// No registers remain for a dedicated producer warp. Bound by the tensor cores.

#include "encoder/cuda/elementwise.cuh"
#include "encoder/cuda/fused_layer_layout.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/cuda/wgmma.cuh"
#endif

namespace gnomon::encoder::gpu {
namespace {

constexpr int kFusedWarpgroupCount = 2;
/// Rows per warpgroup.
constexpr int kTileM = 64;
constexpr int kWeightBufferCount = 5;
static_assert(kFusedRowMultiple == 2 * kFusedWarpgroupCount * kTileM);

struct FusedTensorStorage {
  char a_tiles[kFusedWarpgroupCount][kKTileCount][kTileM * kTileRowBytes];
  char weight_buffers[kWeightBufferCount][kWeightStageBytes];
  // Index 0 is the attention sublayer, and index 1 the feed-forward sublayer.
  float output_biases[2][kFusedHiddenSize];
  float residual_weights[2][kFusedHiddenSize];
  float qkv_proj_bias[3 * kFusedHiddenSize];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
namespace hopper = cuda::hopper;

struct FusedSharedStorage : FusedTensorStorage {
  hopper::Mbarrier full_barriers[kWeightBufferCount];
  hopper::Mbarrier empty_barriers[kWeightBufferCount];
};

/// Multicasts this block's half of `stage` to both blocks of the cluster.
__device__ __forceinline__ void load_weight_stage(FusedSharedStorage& shared, int buffer,
                                                  const char* stage) {
  const int offset = blockIdx.x % 2 * kWeightStageBytes / 2;
  shared.full_barriers[buffer].arrive_and_expect_bytes(kWeightStageBytes);
  shared.full_barriers[buffer].load_multicast(shared.weight_buffers[buffer] + offset,
                                              stage + offset, kWeightStageBytes / 2);
}

/// Fills `destination` with `default_value` if `source` is null.
template <int kCount>
__device__ __forceinline__ void copy_array_async(float (&destination)[kCount], const float* source,
                                                 float default_value) {
  for (int i = 4 * threadIdx.x; i < kCount; i += 4 * blockDim.x) {
    if (source != nullptr) {
      cuda::copy_16_bytes_async(destination + i, source + i);
    } else {
      store_vector({default_value, default_value, default_value, default_value}, destination + i);
    }
  }
}

/// One warpgroup's [kTileM, 384] tile. Lane 4g + t holds rows g and g + 8 of its warp's 16 rows,
/// and columns 8t to 8t + 7 of every 32.
template <bool kIsGated>
class FusedLayerTile {
  using T = __half;

 public:
  __device__ FusedLayerTile(const FusedLayerParams& params, FusedSharedStorage& shared,
                            const char* packed_weights, int stage_count)
      : params_(params),
        shared_(shared),
        packed_weights_(packed_weights),
        stage_count_(stage_count),
        warp_(__shfl_sync(kFullWarpMask, threadIdx.x / kWarpSize, 0)),
        warpgroup_(warp_ / 4) {}

  __device__ __forceinline__ void run_layer() {
    T* hidden_states = static_cast<T*>(params_.hidden_states);
    T* qkv = static_cast<T*>(params_.qkv);
    const T* input = params_.has_attention_output ? qkv : hidden_states;
    const int input_stride = params_.has_attention_output ? 3 * kFusedHiddenSize : kFusedHiddenSize;
#pragma unroll
    for (int i = 0; i < kVectorCount; ++i)
      cuda::copy_16_bytes_async(get_shared_vector(i), get_global_vector(input, input_stride, i));
    cuda::commit_async_copies();
    cuda::wait_for_async_copies<0>();
    hopper::fence_async_proxy();
    __syncthreads();
    if (params_.has_attention_output) {
      compute_out_proj(hidden_states);
      // Not unrolled, so that the layer norm's long code is fetched only once.
#pragma unroll 1
      for (int sublayer = 0; sublayer < 2; ++sublayer) {
        if (sublayer == 1) add_feed_forward();
        apply_layer_norm(sublayer);
      }
    }
    if (params_.has_qkv_proj) return compute_qkv_proj(qkv, hidden_states);
    for_each_vector([&](int i, Vector& vector) {
      auto* row =
          reinterpret_cast<float*>(qkv + int64_t{get_global_row(i % 2)} * 3 * kFusedHiddenSize);
      store_vector(vector, row + get_column(i));
    });
  }

 private:
  static constexpr int kStepFeatureCount = count_step_features(kIsGated);
  /// Vectors per thread. Vector i is in row g + 8 * (i % 2), from column 32 * (i / 2) + 8t.
  static constexpr int kVectorCount = 2 * kFusedHiddenSize / 32;

  /// Calls `visit(i, vector)` on the accumulators, which it may modify.
  template <int kBegin = 0, int kEnd = kVectorCount, class Visit>
  __device__ __forceinline__ void for_each_vector(const Visit& visit) {
#pragma unroll
    for (int i = kBegin; i < kEnd; ++i) {
      float* base =
          &accumulators_[i / (kVectorCount / 2)][i % (kVectorCount / 2) / 2 * 16 + i % 2 * 2];
      Vector vector;
#pragma unroll
      for (int j = 0; j < 8; ++j) vector[j] = base[j / 2 * 4 + j % 2];
      visit(i, vector);
#pragma unroll
      for (int j = 0; j < 8; ++j) base[j / 2 * 4 + j % 2] = vector[j];
    }
  }

  __device__ static int get_first_row() {
    return threadIdx.x % kWarpgroupSize / kWarpSize * 16 + get_lane() / 4;
  }
  /// `half` selects this lane's row g or g + 8.
  __device__ int get_global_row(int half) const {
    return (blockIdx.x * kFusedWarpgroupCount + warpgroup_) * kTileM + get_first_row() + 8 * half;
  }
  __device__ static int get_column(int vector_index) {
    return get_lane() % 4 * 8 + vector_index / 2 * 32;
  }
  __device__ uint4* get_global_vector(const T* matrix, int stride, int vector_index) const {
    const T* base = matrix + int64_t{get_global_row(0)} * stride + get_column(0);
    return reinterpret_cast<uint4*>(const_cast<T*>(base) + vector_index % 2 * 8 * stride +
                                    vector_index / 2 * 32);
  }
  __device__ uint4* get_shared_vector(int vector_index) const {
    const uint32_t offset = hopper::swizzle_offset<kTileRowBytes>(
        get_first_row() * kTileRowBytes + get_column(vector_index % 4) * sizeof(T));
    return reinterpret_cast<uint4*>(shared_.a_tiles[warpgroup_][vector_index / 4] + offset +
                                    vector_index % 2 * 8 * kTileRowBytes);
  }

  __device__ __forceinline__ static uint4 pack_vector(const Vector& vector) {
    return {pack_pair<T>(vector[0], vector[1]), pack_pair<T>(vector[2], vector[3]),
            pack_pair<T>(vector[4], vector[5]), pack_pair<T>(vector[6], vector[7])};
  }
  __device__ __forceinline__ static void add_vector(const float* source, Vector& vector) {
    Vector addend;
    load_vector(source, addend);
#pragma unroll
    for (int j = 0; j < 8; ++j) vector[j] += addend[j];
  }

  __device__ void sync_warpgroup() const { cuda::sync_barrier(1 + warpgroup_, kWarpgroupSize); }

  /// Ping-pong scheduling: the warpgroups alternate on the tensor cores, so that the activation of
  /// one overlaps the GEMM of the other.
  __device__ void acquire_tensor_cores() const {
    cuda::sync_barrier(3 + warpgroup_, 2 * kWarpgroupSize);
  }
  __device__ void release_tensor_cores() const {
    cuda::arrive_at_barrier(4 - warpgroup_, 2 * kWarpgroupSize);
  }

  /// Adds the output bias of `sublayer`, and stores the normalized rows as the next GEMM's A
  /// operand. The accumulators keep the next residual, or the unnormalized output.
  __device__ __forceinline__ void apply_layer_norm(int sublayer) {
    float means[2] = {};
    float scales[2] = {};
    for_each_vector([&](int i, Vector& vector) {
      add_vector(shared_.output_biases[sublayer] + get_column(i), vector);
      means[i % 2] += ((vector[0] + vector[1]) + (vector[2] + vector[3])) +
                      ((vector[4] + vector[5]) + (vector[6] + vector[7]));
    });
    for (float& mean : means) mean = quad_reduce_sum(mean) * (1.0F / kFusedHiddenSize);
    for_each_vector([&](int i, Vector& vector) {
      for (const float value : vector)
        scales[i % 2] += (value - means[i % 2]) * (value - means[i % 2]);
    });
    for (float& scale : scales)
      scale = rsqrtf(quad_reduce_sum(scale) * (1.0F / kFusedHiddenSize) + params_.epsilon);
    sync_warpgroup();
    const bool is_pre_norm = params_.moments != nullptr;
    Vector weight;
    for_each_vector([&](int i, Vector& vector) {
      Vector normalized;
      if (i % 2 == 0) load_vector(shared_.residual_weights[1] + get_column(i), weight);
      for (int j = 0; j < 8; ++j) {
        normalized[j] = fmaf(vector[j], scales[i % 2], -means[i % 2] * scales[i % 2]);
        if (!is_pre_norm && sublayer == 0) vector[j] = normalized[j] * weight[j];
      }
      *get_shared_vector(i) = pack_vector(normalized);
    });
    if (sublayer == 1 && is_pre_norm && get_lane() % 4 == 0) {
      for (int half = 0; half < 2; ++half)
        params_.moments[get_global_row(half)] = {means[half], __fdividef(1, scales[half])};
    }
    hopper::fence_async_proxy();
    sync_warpgroup();
  }

  /// Releases the oldest stage. Warpgroup 1, which runs second, refills the buffer of the preceding
  /// stage, which the other block has had time to release too.
  __device__ __forceinline__ void release_stage() {
    if (get_lane() < 2)
      shared_.empty_barriers[released_stage_count_ % kWeightBufferCount].arrive_remote(get_lane());
    const uint32_t next_stage = released_stage_count_++ + kWeightBufferCount - 1;
    if (warp_ != 4 + next_stage % 4 || next_stage >= stage_count_) return;
    shared_.empty_barriers[next_stage % kWeightBufferCount].wait(
        (next_stage / kWeightBufferCount + 1) % 2);
    if (hopper::elect_one())
      load_weight_stage(shared_, next_stage % kWeightBufferCount,
                        packed_weights_ + next_stage * kWeightStageBytes);
  }

  /// For each of the next kCount stages, calls `issue_wgmma(i, b_descriptor)` and then, while those
  /// instructions are in flight, `overlap(i)`. Returns when all have completed.
  template <int kCount, class IssueWgmma, class Overlap>
  __device__ __forceinline__ void consume_stages(const IssueWgmma& issue_wgmma,
                                                 const Overlap& overlap) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const uint32_t stage = released_stage_count_ + (i > 0);
      shared_.full_barriers[stage % kWeightBufferCount].wait(stage / kWeightBufferCount % 2);
      hopper::wgmma_fence();
      issue_wgmma(i, hopper::make_swizzled_descriptor<kTileRowBytes>(cuda::to_shared_address(
                         shared_.weight_buffers[stage % kWeightBufferCount])));
      hopper::wgmma_commit();
      overlap(i);
      if (i > 0) hopper::wgmma_wait<1>(), release_stage();
    }
    hopper::wgmma_wait<0>();
    release_stage();
  }

  template <int kCount, class IssueWgmma>
  __device__ __forceinline__ void consume_stages_ping_pong(const IssueWgmma& issue_wgmma) {
    acquire_tensor_cores();
    consume_stages<kCount>(issue_wgmma, [&](int i) {
      if (i == kCount - 1) release_tensor_cores();
    });
  }

  template <int kAccumulatorCount>
  __device__ __forceinline__ void multiply_k_tile(float (&accumulators)[kAccumulatorCount],
                                                  int k_tile, uint64_t b_descriptor,
                                                  bool accumulate = true) const {
    // `released_stage_count_ >> 31` is always 0. It prevents the compiler from hoisting every
    // descriptor out of the loop, which would exceed the register budget.
    const uint64_t a_descriptor = hopper::make_swizzled_descriptor<kTileRowBytes>(
                                      cuda::to_shared_address(shared_.a_tiles[warpgroup_])) +
                                  (released_stage_count_ >> 31) +
                                  k_tile * kTileM * kTileRowBytes / 16;
#pragma unroll
    for (int i = 0; i < kTileK / 16; ++i)
      hopper::wgmma<T>(accumulators, a_descriptor + 2 * i, b_descriptor + 2 * i,
                       accumulate || i > 0);
  }

  /// The mainloop of one [kTileM, kTileN] output tile, with K = 384.
  template <class Overlap>
  __device__ __forceinline__ void run_gemm(float (&accumulators)[kTileN / 2], bool accumulate,
                                           const Overlap& overlap) {
    if (accumulate) hopper::fence_operand(accumulators);
    consume_stages<kKTileCount>(
        [&](int k_tile, uint64_t b_descriptor) {
          multiply_k_tile(accumulators, k_tile, b_descriptor, accumulate || k_tile > 0);
        },
        overlap);
    hopper::fence_operand(accumulators);
  }

  /// accumulators = context * out_proj^T + residual. The residual's loads overlap the GEMM of
  /// the first n-tile.
  __device__ __forceinline__ void compute_out_proj(const T* hidden_states) {
    uint4 residual[kVectorCount];
    float2 moments[2] = {{0, 1}, {0, 1}};
    for (int half = 0; half < 2; ++half) {
      if (params_.moments != nullptr && params_.is_input_normalized)
        moments[half] = params_.moments[get_global_row(half)];
    }
    run_gemm(accumulators_[0], false, [&](int k_tile) {
#pragma unroll
      for (int i = 8 * k_tile; i < min(8 * k_tile + 8, kVectorCount); ++i)
        residual[i] = __ldcg(get_global_vector(hidden_states, kFusedHiddenSize, i));
    });
    for_each_vector([&](int i, Vector& vector) {
      Vector addend;
      Vector weight;
      load_vector(reinterpret_cast<const T*>(&residual[i]), addend);
      load_vector(shared_.residual_weights[0] + get_column(i), weight);
      for (int j = 0; j < 8; ++j) {
        vector[j] = fmaf(fmaf(addend[j], moments[i % 2].y, moments[i % 2].x), weight[j],
                         i < kVectorCount / 2 ? vector[j] : 0);
      }
    });
    run_gemm(accumulators_[1], true, [](int) {});
  }

  __device__ __forceinline__ void add_feed_forward() {
    if (warpgroup_ == 1) release_tensor_cores();
    for (int step = 0; step < params_.feed_forward.intermediate_size / kStepFeatureCount; ++step)
      add_feed_forward_step(step);
    if (warpgroup_ == 0) acquire_tensor_cores();
  }

  /// The stores of each n-tile, and of `hidden_states`, are spread over the next n-tile's mainloop.
  __device__ __forceinline__ void compute_qkv_proj(T* qkv, T* hidden_states) {
    constexpr int kNTileCount = 3 * kFusedHiddenSize / kTileN;
    static_assert(kNTileCount == kKTileCount);
    uint4 results[kVectorCount / 2] = {};
    const HeadTransform& heads = params_.heads;
    uint32_t positions[2] = {};
    for (int half = 0; heads.inverse_frequencies != nullptr && half < 2; ++half)
      positions[half] = heads.tokens[get_global_row(half)].position_and_table;
#pragma unroll 1
    for (int n_tile = 0; n_tile < kNTileCount; ++n_tile) {
      run_gemm(accumulators_[0], false, [&](int k_tile) {
#pragma unroll
        for (int i = 2 * k_tile; i < 2 * k_tile + 2; ++i) {
          if (n_tile > 0)
            __stcg(get_global_vector(qkv + (n_tile - 1) * kTileN, 3 * kFusedHiddenSize, i),
                   results[i]);
        }
        if (k_tile < 4)
          __stcg(get_global_vector(hidden_states + n_tile * kTileK, kFusedHiddenSize, k_tile),
                 get_shared_vector(k_tile)[n_tile * sizeof shared_.a_tiles[0][0] / sizeof(uint4)]);
      });
      for_each_vector<0, kVectorCount / 2>([&](int i, Vector& vector) {
        add_vector(shared_.qkv_proj_bias + n_tile * kTileN + get_column(i), vector);
      });
      if (heads.inverse_frequencies != nullptr && n_tile * kTileN < heads.layout.value_offset) {
        for_each_vector<0, kVectorCount / 2>([&](int i, Vector& vector) {
          Rotations(heads, positions[i % 2], n_tile * kTileN + get_column(i)).apply(vector);
        });
      }
      for_each_vector<0, kVectorCount / 2>(
          [&](int i, Vector& vector) { results[i] = pack_vector(vector); });
    }
#pragma unroll
    for (int i = 0; i < kVectorCount / 2; ++i)
      __stcg(get_global_vector(qkv + (kNTileCount - 1) * kTileN, 3 * kFusedHiddenSize, i),
             results[i]);
  }

  /// intermediate = A * up_proj^T + bias, for kTileK packed rows from `first_row` on.
  __device__ __forceinline__ void compute_up_proj(int first_row,
                                                  float (&intermediate)[kTileK / 2]) {
    const float* bias =
        params_.up_proj_bias + first_row + get_up_proj_column(get_lane() % 4 * 2, kIsGated);
#pragma unroll
    for (int i = 0; i < kTileK / 2; i += 4) {
      float pair[2] = {};
      if (params_.up_proj_bias != nullptr)
        load_vector(bias + get_up_proj_column(2 * i, kIsGated), pair);
      for (int j = 0; j < 4; ++j) intermediate[i + j] = pair[j % 2];
    }
    hopper::fence_operand(intermediate);
    consume_stages_ping_pong<2>([&](int k_half, uint64_t b_descriptor) {
#pragma unroll
      for (int i = 0; i < kKTileCount / 2; ++i)
        multiply_k_tile(intermediate, k_half * kKTileCount / 2 + i,
                        b_descriptor + i * kTileK * kTileRowBytes / 16);
    });
    hopper::fence_operand(intermediate);
  }

  /// accumulators += down_proj(activation(up_proj(A))) over kStepFeatureCount features.
  __device__ __forceinline__ void add_feed_forward_step(int step) {
    constexpr int kFragmentCount = kStepFeatureCount / 16;
    float intermediate[kTileK / 2];
    compute_up_proj(step * kTileK, intermediate);
    const ActivationFunction<T> activate(params_.feed_forward.activation);
    const auto get_feature = [&](int i) {
      if constexpr (kIsGated) {
        return activate(intermediate[i]) * intermediate[i + kStepFeatureCount / 2];
      } else {
        return activate(intermediate[i]);
      }
    };
    Fragment activations[kFragmentCount];
#pragma unroll
    for (int i = 0; i < kStepFeatureCount / 2; i += 2)
      activations[i / 8][i % 8 / 2] = pack_pair<T>(get_feature(i), get_feature(i + 1));
    hopper::fence_operand(activations);
    hopper::fence_operand(accumulators_);
    consume_stages_ping_pong<count_step_stages(kIsGated) - 2>(
        [&](int stage, uint64_t b_descriptor) {
#pragma unroll
          for (int i = 0; i < 4; ++i)
            hopper::wgmma<T>(accumulators_[(4 * stage + i) / kFragmentCount],
                             activations[i % kFragmentCount], b_descriptor + 2 * i);
        });
    hopper::fence_operand(accumulators_);
  }

  const FusedLayerParams& params_;
  FusedSharedStorage& shared_;
  const char* packed_weights_;
  uint32_t stage_count_;
  int warp_;
  int warpgroup_;
  uint32_t released_stage_count_ = 0;
  float accumulators_[2][kTileN / 2];
};
#endif

template <bool kIsGated>
__global__ void __launch_bounds__(kFusedWarpgroupCount* kWarpgroupSize, 1)
    fused_layer_kernel(const __grid_constant__ FusedLayerParams params, const char* packed_weights,
                       int stage_count) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char shared_memory[];
  auto& shared = *reinterpret_cast<FusedSharedStorage*>(shared_memory);
  for (int buffer = 0; threadIdx.x == 0 && buffer < kWeightBufferCount; ++buffer) {
    shared.full_barriers[buffer].init(1);
    shared.empty_barriers[buffer].init(2 * kFusedWarpgroupCount * kWarpgroupSize / kWarpSize);
  }
  for (int sublayer = 0; sublayer < 2; ++sublayer) {
    copy_array_async(shared.output_biases[sublayer], params.output_biases[sublayer], 0);
    copy_array_async(shared.residual_weights[sublayer], params.residual_weights[sublayer], 1);
  }
  copy_array_async(shared.qkv_proj_bias, params.qkv_proj_bias, 0);
  hopper::sync_cluster();
  for (int stage = 0; threadIdx.x == 0 && stage < kWeightBufferCount - 1; ++stage)
    load_weight_stage(shared, stage, packed_weights + stage * kWeightStageBytes);
  cuda::wait_for_prior_grids();
  FusedLayerTile<kIsGated>(params, shared, packed_weights, stage_count).run_layer();
  // This block must not exit while the other block can still arrive at its mbarriers.
  if (const int stage = stage_count - 1 - threadIdx.x; threadIdx.x < kWeightBufferCount)
    shared.empty_barriers[stage % kWeightBufferCount].wait(stage / kWeightBufferCount % 2);
#else
  __trap();
#endif
}

}  // namespace

const char* launch_fused_layer(const LaunchContext& context, const FusedLayerParams& params,
                               const char* packed_weights) {
  const int stage_count =
      (params.has_attention_output ? count_post_attention_stages(params.feed_forward) : 0) +
      (params.has_qkv_proj ? kQkvProjStageCount : 0);
  const cuda::LaunchConfig config{
      static_cast<unsigned>(context.row_count / (kFusedWarpgroupCount * kTileM)),
      kFusedWarpgroupCount * kWarpgroupSize, context.stream,
      sizeof(FusedTensorStorage) + 2 * kWeightBufferCount * sizeof(uint64_t), 2};
  cuda::launch_kernel(
      params.feed_forward.is_gated ? fused_layer_kernel<true> : fused_layer_kernel<false>, config,
      params, packed_weights, stage_count);
  return packed_weights + size_t{kWeightStageBytes} * stage_count;
}

}  // namespace gnomon::encoder::gpu
