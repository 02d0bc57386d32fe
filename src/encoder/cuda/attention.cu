// Variable-length attention with an online softmax, in memory linear in the sequence length.
// blockIdx.x is the head, and blockIdx.y strides over the query tiles.

#include <algorithm>

#include "encoder/cuda/online_softmax.cuh"
#include "encoder/cuda/quantize.h"

namespace gnomon::encoder::gpu {
namespace {

/// The first row of a sequence's queries, keys and values for one head.
template <class T>
struct HeadPointers {
  __device__ HeadPointers(const AttentionParams& params, int first_row, int head) {
    T* row = static_cast<T*>(params.qkv.values) + int64_t{first_row} * params.qkv.stride;
    const int kv_column = head / params.group_size * params.layout.head_dim;
    queries = row + head * params.layout.head_dim;
    keys = row + params.layout.key_offset + kv_column;
    values = row + params.layout.value_offset + kv_column;
  }

  T* queries;
  const T* keys;
  const T* values;
};

/// 64 rows of one head in shared memory. The 8 padding columns avoid bank conflicts in ldmatrix.
template <class T, int kHeadDim>
struct alignas(16) SharedHeadTile {
  T rows[kKeyTileSize][kHeadDim + 8];

  /// Commits one group of copies, for whole fragments. Rows from `end` on can belong to another
  /// sequence, and are zero-filled instead.
  __device__ __forceinline__ void load_async(const T* source, size_t stride, int begin, int end) {
    const int row_count = min((end - begin + 15) & ~15, kKeyTileSize);
#pragma unroll 4
    for (int i = threadIdx.x; i < row_count * kHeadDim / 8; i += kWarpgroupSize) {
      const int row = i / (kHeadDim / 8);
      const int column = i % (kHeadDim / 8) * 8;
      cuda::copy_16_bytes_async(&rows[row][column],
                                source + min(begin + row, end - 1) * stride + column,
                                begin + row < end);
    }
    cuda::commit_async_copies();
  }
};

/// scores = Q * K^T for a warp's 16 queries.
template <class T, int kHeadDim>
__device__ __forceinline__ void compute_scores(const SharedHeadTile<T, kHeadDim>& queries,
                                               const SharedHeadTile<T, kHeadDim>& keys,
                                               const KeyTileMask& mask,
                                               float (&scores)[kKeyTileSize / 2]) {
#pragma unroll
  for (int column = 0; column < kHeadDim; column += 32) {
    Fragment query[2];
    for (int i = 0; i < 2; ++i)
      load_fragment<false>(query[i], &queries.rows[threadIdx.x / kWarpSize * 16 + get_lane() % 16]
                                                  [column + 16 * i + get_lane() / 16 * 8]);
#pragma unroll
    for (int j = 0; j < 2 * kKeyFragmentCount; ++j) {
      if (!mask.is_any_visible(j / 2 * 16, 16)) continue;
      Fragment key;
      load_fragment<false>(key, &keys.rows[8 * j + get_lane() % 8][column + get_lane() / 8 * 8]);
      cuda::mma_m16n8k16<T>(&scores[4 * j], query[0], key[0], key[1]);
      cuda::mma_m16n8k16<T>(&scores[4 * j], query[1], key[2], key[3]);
    }
  }
}

/// O += P * V for a warp's 16 queries.
template <class T, int kHeadDim>
__device__ __forceinline__ void accumulate_values(
    const Fragment (&probabilities)[kKeyFragmentCount], const SharedHeadTile<T, kHeadDim>& values,
    const KeyTileMask& mask, OnlineSoftmax<T, kHeadDim>& softmax) {
#pragma unroll
  for (int j = 0; j < kKeyFragmentCount; ++j) {
    if (!mask.is_any_visible(16 * j, 16)) continue;
#pragma unroll
    for (int i = 0; i < kHeadDim / 16; ++i) {
      Fragment value;
      load_fragment<true>(value,
                          &values.rows[16 * j + get_lane() % 16][16 * i + get_lane() / 16 * 8]);
      cuda::mma_m16n8k16<T>(&softmax.get_accumulator(8 * i), probabilities[j], value[0], value[1]);
      cuda::mma_m16n8k16<T>(&softmax.get_accumulator(8 * i + 4), probabilities[j], value[2],
                            value[3]);
    }
  }
}

/// The accumulators of a larger head would exceed the registers, so it takes two passes.
template <class T, int kHeadDim>
struct AttentionStorage {
  static constexpr int kValueCount =
      kHeadDim < kMaxSinglePassHeadDim ? kHeadDim : kMaxSinglePassHeadDim;

  SharedHeadTile<T, kHeadDim> queries;
  SharedHeadTile<T, kHeadDim> keys;
  SharedHeadTile<T, kValueCount> values;
};

/// Attention for 64 queries from `block_query` on, with 16 for each warp. A tile of V is loaded
/// during the scores, and the next tile of K during the rest.
template <class T, int kHeadDim>
__device__ __forceinline__ void compute_query_block(const AttentionParams& params,
                                                    const QueryTile& tile, int block_query,
                                                    AttentionStorage<T, kHeadDim>& storage) {
  constexpr int kValueCount = AttentionStorage<T, kHeadDim>::kValueCount;
  auto& [queries, keys, values] = storage;
  const size_t stride = params.qkv.stride;
  const int head = blockIdx.x;
  const HeadPointers<T> source(params, tile.first_row, head);
  const KeyRange range(params, tile.sequence_length, block_query, kQueryTileSize);
  const int first_query = block_query + threadIdx.x / kWarpSize * 16;
  queries.load_async(source.queries, stride, block_query, tile.sequence_length);
#pragma unroll 1
  for (int column = 0; column < kHeadDim; column += kValueCount) {
    keys.load_async(source.keys, stride, range.begin, range.end);
    OnlineSoftmax<T, kValueCount> softmax;
    for (int key = range.begin; key < range.end; key += kKeyTileSize) {
      const KeyTileMask mask(params, tile.sequence_length, first_query, key);
      values.load_async(source.values + column, stride, key, range.end);
      cuda::wait_for_async_copies<1>();
      __syncthreads();
      float scores[kKeyTileSize / 2] = {};
      compute_scores(queries, keys, mask, scores);
      cuda::wait_for_async_copies<0>();
      __syncthreads();
      keys.load_async(source.keys, stride, key + kKeyTileSize, range.end);
      Fragment probabilities[kKeyFragmentCount];
      softmax.compute_softmax(params, mask, head * params.bias_stride + first_query - key, scores,
                              probabilities);
      accumulate_values(probabilities, values, mask, softmax);
      __syncthreads();
    }
    softmax.store_output(source.queries + first_query * stride + column, stride,
                         tile.sequence_length - first_query);
  }
}

/// For f16 and bf16. Bound by memory and by the exponentials.
template <class T, int kHeadDim>
__global__ void __launch_bounds__(kWarpgroupSize, kHeadDim <= 64 ? 4 : 2)
    tensor_core_attention_kernel(const __grid_constant__ AttentionParams params) {
  extern __shared__ __align__(1024) char shared_memory[];
  // No kernel writes the tiles, so the first one can be loaded during the previous kernel.
  const int tile_count = params.tiles.schedule->tile_count;
  QueryTile tile = params.tiles.tiles[min(blockIdx.y, tile_count - 1)];
  cuda::wait_for_prior_grids();
  for (int tile_index = blockIdx.y; tile_index < tile_count; tile_index += gridDim.y) {
    if (tile_index > blockIdx.y) tile = params.tiles.tiles[tile_index];
    const int end = min(tile.sequence_length, tile.first_query + params.tiles.tile_size);
    for (int query = tile.first_query; query < end; query += kQueryTileSize)
      compute_query_block(params, tile, query,
                          *reinterpret_cast<AttentionStorage<T, kHeadDim>*>(shared_memory));
  }
}

/// For f32, and for heads that exceed the GPU's shared memory. A warp has one query. Each lane
/// scores one key, and accumulates every 32nd output column. Bound by its uncoalesced loads of K.
template <class T>
__global__ void generic_attention_kernel(const __grid_constant__ AttentionParams params) {
  cuda::wait_for_prior_grids();
  const size_t stride = params.qkv.stride;
  const int head = blockIdx.x;
  const int head_dim = params.layout.head_dim;
  for (int tile_index = blockIdx.y; tile_index < params.tiles.schedule->tile_count;
       tile_index += gridDim.y) {
    const QueryTile tile = params.tiles.tiles[tile_index];
    const HeadPointers<T> source(params, tile.first_row, head);
    for (int query = tile.first_query + threadIdx.x / kWarpSize;
         query < min(tile.sequence_length, tile.first_query + params.tiles.tile_size);
         query += blockDim.x / kWarpSize) {
      const KeyRange range(params, tile.sequence_length, query, 1);
      float accumulators[kMaxHeadDim / kWarpSize] = {};
      float row_max = -INFINITY;
      float row_sum = 0;
      for (int first_key = range.begin; first_key < range.end; first_key += kWarpSize) {
        const int key = min(first_key + get_lane(), range.end - 1);
        float score =
            params.bias != nullptr ? params.bias[head * params.bias_stride + query - key] : 0;
        for (int column = 0; column < head_dim; column += 8) {
          Vector query_vector;
          Vector key_vector;
          load_vector(source.queries + query * stride + column, query_vector);
          load_vector(source.keys + key * stride + column, key_vector);
          for (int i = 0; i < 8; ++i) score += query_vector[i] * key_vector[i];
        }
        const float new_max = fmaxf(row_max, cuda::warp_reduce_max(score));
        const float rescale_factor = expf((row_max - new_max) * params.scale);
        const float probability =
            key == first_key + get_lane() ? expf((score - new_max) * params.scale) : 0;
        row_max = new_max;
        row_sum = row_sum * rescale_factor + cuda::warp_reduce_sum(probability);
        for (float& accumulator : accumulators) accumulator *= rescale_factor;
        for (int lane = 0; lane < min(kWarpSize, range.end - first_key); ++lane) {
          const float weight = __shfl_sync(kFullWarpMask, probability, lane);
          const T* value = source.values + (first_key + lane) * stride + get_lane();
#pragma unroll
          for (int i = 0; i < kMaxHeadDim / kWarpSize; ++i)
            if (i * kWarpSize < head_dim)
              accumulators[i] += weight * static_cast<float>(value[i * kWarpSize]);
        }
      }
      __syncwarp();
      T* output = source.queries + query * stride + get_lane();
#pragma unroll
      for (int i = 0; i < kMaxHeadDim / kWarpSize; ++i) {
        if (i * kWarpSize < head_dim)
          output[i * kWarpSize] = static_cast<T>(accumulators[i] / row_sum);
      }
    }
  }
}

void launch_attention_kernel(const LaunchContext& context, const AttentionParams& params) {
  // One block per 40 rows covers typical sequences. With shorter ones, a block has several tiles.
  const dim3 grid_size(params.head_count,
                       std::min<size_t>(ceil_div(context.row_count, 40), 1 << 15));
  const int head_dim = params.layout.head_dim;
  if (context.precision == Precision::kF32 ||
      (head_dim == kMaxHeadDim && sizeof(AttentionStorage<__half, kMaxHeadDim>) >
                                      context.properties.max_shared_bytes_per_block)) {
    return dispatch_element_type(context.precision, [&]<class T>(T) {
      cuda::launch_kernel(generic_attention_kernel<T>, {grid_size, 16 * kWarpSize, context.stream},
                          params);
    });
  }
  if (params.tiles.tile_size == kHopperQueryTileSize && head_dim <= kMaxSinglePassHeadDim)
    return launch_hopper_attention(context, params);
  dispatch_attention_variant<kMaxHeadDim>(
      context.precision, head_dim, [&]<class T, class HeadDim>(T, HeadDim) {
        cuda::launch_kernel(tensor_core_attention_kernel<T, HeadDim::value>,
                            {grid_size, kWarpgroupSize, context.stream,
                             sizeof(AttentionStorage<T, HeadDim::value>)},
                            params);
      });
}

}  // namespace

void launch_attention(const LaunchContext& context, const AttentionParams& params) {
  launch_attention_kernel(context, params);
  const int head_dim = params.layout.head_dim;
  const bool is_quantized = params.tiles.tile_size == kHopperQueryTileSize &&
                            head_dim >= kColumnMultiple && head_dim <= kMaxSinglePassHeadDim;
  if (params.quantized_output.values != nullptr && !is_quantized)
    launch_quantization(context, params.qkv, params.quantized_output);
}

}  // namespace gnomon::encoder::gpu
