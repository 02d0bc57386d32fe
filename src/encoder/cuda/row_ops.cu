// Norms that no GEMM absorbs, with one block per row. They are bound by memory bandwidth. Only a
// row that exceeds the block's registers is loaded more than once.

#include <algorithm>

#include "encoder/cuda/quantize.cuh"
#include "encoder/cuda/row_ops.h"

namespace gnomon::encoder::gpu {
namespace {

constexpr int kMaxRowThreadCount = 512;
/// With many rows, threads take several vectors, which saves most of the reductions' instructions.
constexpr int kBulkVectorCount = 4;

/// Every thread receives the result. Each call needs its own `partial_sums`.
__device__ float reduce_block_sum(float value, float (&partial_sums)[kWarpSize]) {
  value = cuda::warp_reduce_sum(value);
  if (blockDim.x == kWarpSize) return value;
  if (get_lane() == 0) partial_sums[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  float sum = 0;
  for (int warp = 0; warp < blockDim.x / kWarpSize; ++warp) sum += partial_sums[warp];
  return sum;
}

/// The activations in 8 columns.
struct RowOperands {
  Vector source;
  Vector target;
};

/// Updates row blockIdx.x, whose element type is T. `load_source(column, vector)` supplies it. Each
/// thread keeps kCachedCount vectors in registers.
template <class T, int kCachedCount, class LoadSource>
__device__ __forceinline__ void update_row(const RowUpdate& update, const LoadSource& load_source) {
  __shared__ float partial_sums[4][kWarpSize];
  const NormParams& norm = update.norm;
  const int padded_size = (update.size + kColumnMultiple - 1) / kColumnMultiple * kColumnMultiple;
  const auto get_column = [](int index) {
    return static_cast<int>(8 * (index * blockDim.x + threadIdx.x));
  };
  Vector weight = {1, 1, 1, 1, 1, 1, 1, 1};
  Vector bias = {};
  const auto load_parameters = [&](int column) {
    if (norm.weight == nullptr) return;
    load_constant_vector(norm.weight + column, weight);
    load_constant_vector(norm.bias + column, bias);
  };
  T* target = static_cast<T*>(update.target.values) + size_t{blockIdx.x} * update.target.stride;
  const auto load_operands = [&](int column, RowOperands& operands) {
    load_source(column, operands.source);
    for (float& value : operands.target) value = 0;
    if (update.mode != RowUpdate::Mode::kAssign) load_vector(target + column, operands.target);
  };
  if (get_column(0) < padded_size) load_parameters(get_column(0));
  cuda::wait_for_prior_grids();
  RowOperands cached[kCachedCount];
#pragma unroll
  for (int i = 0; i < kCachedCount; ++i) {
    if (get_column(i) < padded_size) load_operands(get_column(i), cached[i]);
  }
  const auto for_each_vector = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < kCachedCount; ++i) {
      if (get_column(i) < padded_size) visit(get_column(i), cached[i]);
    }
#pragma unroll 1
    for (int i = kCachedCount; get_column(i) < padded_size; ++i) {
      RowOperands operands;
      load_operands(get_column(i), operands);
      visit(get_column(i), operands);
    }
  };

  float mean = 0;
  if (norm.type == NormParams::Type::kLayerNorm) {
    for_each_vector([&](int, const RowOperands& operands) {
      for (const float value : operands.source) mean += value;
    });
    mean = reduce_block_sum(mean, partial_sums[0]) / update.size;
  }
  float scale = update.source_scale;
  if (norm.type != NormParams::Type::kNone) {
    float square_sum = 0;
    for_each_vector([&](int column, const RowOperands& operands) {
      for (int i = 0; i < 8; ++i) {
        const float deviation = column + i < update.size ? operands.source[i] - mean : 0;
        square_sum += deviation * deviation;
      }
    });
    scale *= rsqrtf(reduce_block_sum(square_sum, partial_sums[1]) * scale * scale / update.size +
                    norm.epsilon);
  }

  float2 sums = {};
  for_each_vector([&](int column, const RowOperands& operands) {
    if (column > get_column(0)) load_parameters(column);
    Vector results[1];
    Vector& result = results[0];
    for (int i = 0; i < 8; ++i) {
      const float value = (operands.source[i] - mean) * scale * weight[i] + bias[i];
      const float previous = operands.target[i] * update.target_scale;
      result[i] = update.output_scale *
                  (update.mode == RowUpdate::Mode::kMultiply ? previous * value : previous + value);
      sums.x += result[i];
      sums.y += result[i] * result[i];
    }
    store_vector(result, target + column);
    // The last columns of a row can occupy half a warp.
    if (std::is_same_v<T, __half> && update.quantized_target.values != nullptr)
      store_quantized(results, 1, update.quantized_target, gridDim.x, blockIdx.x, column,
                      0xFFFFU << (get_lane() & 16));
  });
  if (update.sums == nullptr) return;
  sums = {reduce_block_sum(sums.x, partial_sums[2]), reduce_block_sum(sums.y, partial_sums[3])};
  if (threadIdx.x == 0) update.sums[blockIdx.x] = sums;
}

template <class Source, class Target, int kCachedCount>
__global__ void __launch_bounds__(kMaxRowThreadCount)
    row_update_kernel(const Rows source, const RowUpdate update) {
  update_row<Target, kCachedCount>(update, [&](int column, Vector& values) {
    load_vector(
        static_cast<const Source*>(source.values) + size_t{blockIdx.x} * source.stride + column,
        values);
  });
}

template <class T, int kCachedCount>
__global__ void __launch_bounds__(kMaxRowThreadCount)
    embedding_lookup_kernel(const Token* tokens, const EmbeddingTables tables,
                            const RowUpdate update) {
  update_row<T, kCachedCount>(update, [&](int column, Vector& sum) {
    const auto load_entry = [&](const void* table, size_t index, Vector& values) {
      if (table != nullptr)
        load_vector(static_cast<const T*>(table) + index * update.target.stride + column, values);
    };
    const Token token = tokens[blockIdx.x];
    Vector type = {};
    Vector position = {};
    load_entry(tables.tokens, token.id, sum);
    load_entry(tables.types, token.type_id, type);
    load_entry(tables.positions, get_position(token.position_and_table), position);
    for (int i = 0; i < 8; ++i) sum[i] = sum[i] * tables.token_scale + type[i] + position[i];
  });
}

template <class T>
__global__ void conversion_kernel(const float* source, size_t count, T* destination) {
  cuda::wait_for_prior_grids();
  const size_t offset = (cuda::get_global_warp_index() * kWarpSize + get_lane()) * 4;
  if (offset >= count) return;
  float values[4];
  load_vector(source + offset, values);
  store_vector(values, destination + offset);
}

/// Calls `function(element type, cached_count, config)`, with the first two as constants.
template <class Function>
void dispatch_row_variant(const LaunchContext& context, int size, const Function& function) {
  constexpr int kMinBulkRowCount = 2048;
  const auto dispatch = [&](auto cached_count) {
    const size_t thread_count =
        round_up(ceil_div(pad_column_count(size), 8 * cached_count), kWarpSize);
    const cuda::LaunchConfig config{static_cast<unsigned>(context.row_count),
                                    std::min<unsigned>(thread_count, kMaxRowThreadCount),
                                    context.stream};
    dispatch_element_type(context.precision,
                          [&](auto type) { function(type, cached_count, config); });
  };
  context.row_count >= kMinBulkRowCount || context.always_uses_bulk_kernels()
      ? dispatch(std::integral_constant<int, kBulkVectorCount>())
      : dispatch(std::integral_constant<int, 1>());
}

}  // namespace

void launch_conversion(const float* source, size_t count, Precision precision, void* destination,
                       cudaStream_t stream) {
  dispatch_element_type(precision, [&]<class T>(T) {
    cuda::launch_kernel(conversion_kernel<T>,
                        cuda::make_warp_per_item_config(ceil_div(count, 4 * kWarpSize), stream),
                        source, count, destination);
  });
}

void launch_row_update(const LaunchContext& context, Rows source, const RowUpdate& update) {
  dispatch_row_variant(
      context, update.size, [&]<class T, class Count>(T, Count, const cuda::LaunchConfig& config) {
        cuda::launch_kernel(update.is_target_f32 ? row_update_kernel<T, float, Count::value>
                                                 : row_update_kernel<T, T, Count::value>,
                            config, source, update);
      });
}

void launch_embedding_lookup(const LaunchContext& context, const Token* tokens,
                             const EmbeddingTables& tables, const RowUpdate& update) {
  dispatch_row_variant(context, update.size,
                       [&]<class T, class Count>(T, Count, const cuda::LaunchConfig& config) {
                         cuda::launch_kernel(embedding_lookup_kernel<T, Count::value>, config,
                                             tokens, tables, update);
                       });
}

}  // namespace gnomon::encoder::gpu
