#pragma once

#include "core/host_device.h"
#include "encoder/cuda/attention.h"
#include "encoder/layer_config.h"

/// GEMMs whose epilogues absorb norms, RoPE, gating and residual adds.
///
/// A norm in front of a GEMM is never stored. Its weight, its bias and the subtraction of the mean
/// are folded into the GEMM's weights, which leaves one factor per row for the epilogue. That
/// factor comes from partial sums, which the kernel that wrote the rows has stored.
namespace gnomon::encoder::gpu {

/// Weight rows are permuted within groups of 32, so that the accumulators of a lane are 8
/// consecutive output columns. The permutation is its own inverse.
GNOMON_HOST_DEVICE constexpr int permute_weight_row(int row) {
  return row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2;
}

/// The product column of a gated feature's gate; its other factor is 4 columns later. A lane then
/// has both factors of 4 features in every 32 columns, and 8 consecutive features in every 64.
GNOMON_HOST_DEVICE constexpr int get_gate_column(int feature) {
  return feature / 32 * 64 + feature % 8 / 4 * 32 + feature % 32 / 8 * 8 + feature % 4;
}

/// The statistics of the rows that a norm reads.
struct RowStatistics {
  /// [partial_count, row_count] sums and sums of squares. Null if there is no norm.
  const float2* sums = nullptr;
  int partial_count = 0;
  float inverse_size = 0;
  float epsilon = 0;
  bool is_centered = false;
};

/// RoPE and the RMS norms of heads. The two values of a RoPE pair are adjacent columns.
struct HeadTransform {
  QkvLayout layout = {};
  const Token* tokens = nullptr;
  /// [table count, frequency_stride], of which `head_dim` / 2 columns are read. Null without RoPE.
  const float* inverse_frequencies = nullptr;
  int frequency_stride = 0;
  /// [head_dim] for the queries, the keys and the values. Null where there is no norm.
  const float* norm_weights[3] = {};
  /// Of the unpadded `head_dim`.
  float inverse_size = 0;
  float epsilon = 0;

  GNOMON_HOST_DEVICE bool has_norms() const {
    return norm_weights[0] != nullptr || norm_weights[1] != nullptr || norm_weights[2] != nullptr;
  }
};

/// With y = input_scale * norm(input) * weights^T + bias, the output is `output_scale` times:
enum class Epilogue {
  /// heads(y)
  kLinear,
  /// activation(y)
  kActivation,
  /// activation(gate) * other factor, in half as many columns; see `get_gate_column`.
  kGated,
  /// y + residual_scale * norm(previous output) * residual_weight. The norm is not on the input.
  kResidual,
};

struct GemmParams {
  Rows input;
  /// [output_size, input_size], with permuted rows. Both sizes are padded.
  const void* weights;
  int input_size;
  int output_size;
  /// [output_size], or null.
  const float* bias;
  Rows output;
  Epilogue epilogue = Epilogue::kLinear;
  float input_scale = 1;
  float output_scale = 1;
  RowStatistics norm = {};
  Activation activation = Activation::kIdentity;
  HeadTransform heads = {};
  float residual_scale = 1;
  /// [output_size]. Read only if `norm` is set.
  const float* residual_weight = nullptr;
  /// Receives the partial sums of kResidual's output, or is null. It must differ from `norm.sums`.
  float2* output_sums = nullptr;
  /// [output_size], or null. If it is set, `weights` are e4m3 and `quantized_input` replaces
  /// `input`. `quantized_output` then replaces the `output` of kActivation and kGated, and receives
  /// a copy of that of kResidual.
  const float* weight_scales = nullptr;
  QuantizedRows quantized_input = {};
  QuantizedRows quantized_output = {};
};

/// The narrowest tile of any kernel.
inline constexpr int kMinTileColumnCount = 32;

/// Selects a kernel, and returns the `partial_count` of `params.output_sums`.
int launch_gemm(const LaunchContext& context, GemmParams params);

/// For few rows. Tiles have kMinTileColumnCount columns, and cannot normalize heads.
void launch_split_k_gemm(const LaunchContext& context, const GemmParams& params);
/// These have tiles of `block_count` * 64 rows and kColumnMultiple columns, and can normalize heads
/// of that many columns. `block_count` is 1 or, in 16 bits, 2.
void launch_tiled_gemm(const LaunchContext& context, const GemmParams& params, int block_count);
/// Requires a 16-bit element type. It is the only kernel for e4m3, where it ignores `block_count`.
void launch_hopper_gemm(const LaunchContext& context, const GemmParams& params, int block_count);

/// Applies `heads` in place to the first `column_count` columns of `qkv`.
void launch_head_transform(const LaunchContext& context, const HeadTransform& heads, Rows qkv,
                           int column_count);

}  // namespace gnomon::encoder::gpu
