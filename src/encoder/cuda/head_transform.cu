// Head norms and RoPE, for heads that do not match a GEMM's tile. Bound by memory bandwidth.

#include "encoder/cuda/elementwise.cuh"

namespace gnomon::encoder::gpu {
namespace {

/// A warp then holds the largest head.
constexpr int kVectorCount = kMaxHeadDim / (8 * kWarpSize);

/// Consecutive lanes share a head, with kVectorCount vectors each. A warp has a part of one row.
template <class T>
__global__ void head_transform_kernel(int row_count, const HeadTransform heads, const Rows qkv,
                                      int column_count) {
  const int row = static_cast<int>(cuda::get_global_warp_index());
  const int first_column = (blockIdx.y * kWarpSize + get_lane()) * 8 * kVectorCount;
  if (row >= row_count) return;
  const bool is_valid = first_column < column_count;
  const int head_dim = heads.layout.head_dim;
  const float* norm_weight = get_head_norm_weight(heads, first_column);
  const bool is_rotated =
      heads.inverse_frequencies != nullptr && first_column < heads.layout.value_offset;
  // No kernel writes these, so their loads overlap the previous kernel.
  Vector weights[kVectorCount];
  Rotations rotations[kVectorCount];
  for (int i = 0; i < kVectorCount; ++i) {
    const int column = (first_column + 8 * i) & (head_dim - 1);
    if (norm_weight != nullptr) load_constant_vector(norm_weight + column, weights[i]);
    if (is_rotated) rotations[i] = Rotations(heads, heads.tokens[row].position_and_table, column);
  }
  cuda::wait_for_prior_grids();

  T* values = static_cast<T*>(qkv.values) + int64_t{row} * qkv.stride + first_column;
  Vector vectors[kVectorCount] = {};
  float square_sum = 0;
  for (int i = 0; i < kVectorCount; ++i) {
    if (is_valid) load_vector(values + 8 * i, vectors[i]);
    for (const float value : vectors[i]) square_sum += value * value;
  }
  for (int offset = 1; offset < head_dim / (8 * kVectorCount); offset *= 2)
    square_sum += __shfl_xor_sync(kFullWarpMask, square_sum, offset);
  const float scale = compute_head_norm_scale(heads, square_sum);
  for (int i = 0; i < kVectorCount; ++i) {
    for (int j = 0; norm_weight != nullptr && j < 8; ++j) vectors[i][j] *= scale * weights[i][j];
    if (is_rotated) rotations[i].apply(vectors[i]);
    if (is_valid) store_vector(vectors[i], values + 8 * i);
  }
}

}  // namespace

void launch_head_transform(const LaunchContext& context, const HeadTransform& heads, Rows qkv,
                           int column_count) {
  cuda::LaunchConfig config = cuda::make_warp_per_item_config(context.row_count, context.stream);
  config.grid_size.y = ceil_div(column_count, kMaxHeadDim);
  dispatch_element_type(context.precision, [&]<class T>(T) {
    cuda::launch_kernel(head_transform_kernel<T>, config, context.row_count, heads, qkv,
                        column_count);
  });
}

}  // namespace gnomon::encoder::gpu
