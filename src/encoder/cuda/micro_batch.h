#pragma once

#include <vector>

#include "core/parallel.h"
#include "encoder/cuda/weights.h"

namespace gnomon::encoder::gpu {

inline constexpr size_t kMaxSequenceCount = 2048;

/// Rounds up to one of a few sizes, each of which has its own CUDA graph.
size_t round_up_row_count(size_t token_count);

/// The device memory of one micro-batch: variable-length sequences, concatenated and then padded to
/// `row_count` tokens, and their activations.
class MicroBatch {
 public:
  MicroBatch(const Transformer& model, const DeviceWeights& weights,
             const cuda::DeviceProperties& properties, const cuda::Stream& stream,
             size_t row_capacity);

  size_t get_row_capacity() const { return row_capacity_; }

  /// Stores the tokens and query tiles of `sequences` in host memory, and sets the members below.
  void assign(const TokenBatch& batch, IndexRange sequences);
  /// Enqueues their copy to the device. It depends only on `context.row_count`.
  void upload() const;

  /// For the layer with index `layer_index`.
  HeadTransform get_head_transform(size_t layer_index) const;
  AttentionParams get_attention_params(const AttentionConfig& config) const;
  /// These view a shared buffer with a given stride.
  Rows get_projection_rows(int stride) const { return {projection_output_, stride}; }
  Rows get_branch_rows(int stride) const { return {branch_output_.data(), stride}; }
  /// The input of the GEMM that ends a block. Its values are null unless it is e4m3.
  QuantizedRows get_quantized_rows(int stride) const {
    return {quantized_input_.values, stride, quantized_input_.scales,
            quantized_input_.scale_stride};
  }

  const Transformer& model;
  const DeviceWeights& weights;
  LaunchContext context;
  const Token* tokens = nullptr;
  QueryTiles tiles = {};
  int tile_count = 0;
  Rows residual = {};
  /// A copy of the first `residual`, for per-layer inputs.
  Rows embeddings = {};
  /// Under Precision::kFp8, a copy of `residual`. Otherwise its values are null.
  QuantizedRows quantized_residual = {};
  /// Consecutive writers of `residual` alternate between them.
  float2* partial_sums[2] = {};

 private:
  void upload_frequency_table(size_t index, size_t sequence_length) const;
  void allocate_quantized_rows(int input_size);

  const cuda::Stream& stream_;
  size_t row_capacity_;
  /// A TileSchedule, then Token[row_count], then the QueryTile array.
  cuda::PinnedArray<char> host_metadata_;
  cuda::DeviceArray<char> device_metadata_;
  cuda::DeviceArray<char> residual_storage_;
  cuda::DeviceArray<char> embedding_storage_;
  cuda::DeviceArray<float2> partial_sum_storage_;
  /// The output of qkv_proj, later of up_proj, and at last the hidden states in f32.
  char* projection_output_ = nullptr;
  /// `projection_output_` with the margins that `AttentionParams::qkv` requires.
  cuda::DeviceArray<char> projection_storage_;
  /// The output of a branch that has its own norm, and of final_proj.
  cuda::DeviceArray<char> branch_output_;
  QuantizedRows quantized_input_ = {};
  cuda::DeviceArray<uint8_t> quantized_storage_;
  cuda::DeviceArray<float> scale_storage_;
  /// [table count, layer count, kMaxHeadDim / 2]. Table 0 has no dynamic scaling.
  cuda::DeviceArray<float> frequency_tables_;
  /// Longer sequences need their own table.
  size_t max_unscaled_length_ = kNoLimit;
};

}  // namespace gnomon::encoder::gpu
