#include "encoder/cuda/micro_batch_runner.h"

#include <algorithm>
#include <bit>

#include "core/errors.h"
#include "encoder/cuda/fused_forward_pass.h"
#include "encoder/cuda/gemm_forward_pass.h"
#include "encoder/cuda/pooling.h"

namespace gnomon::encoder::gpu {

size_t MicroBatchRunner::get_max_token_count(const cuda::DeviceProperties& properties) {
  // A wave is 128 rows on each of Hopper's 132 multiprocessors. Other GPUs have less memory.
  constexpr size_t kRowsPerWave = size_t{132} * 128;
  return (properties.compute_capability_major == 9 ? 4 : 2) * kRowsPerWave;
}

MicroBatchRunner::MicroBatchRunner(const Transformer& model, const DeviceWeights& weights,
                                   const cuda::DeviceProperties& properties)
    : model_(model), weights_(weights), properties_(properties) {
  reserve_rows(get_max_token_count(properties));
}

void MicroBatchRunner::reserve_rows(size_t row_count) {
  if (micro_batch_ && micro_batch_->get_row_capacity() >= row_count) return;
  graphs_.clear();
  micro_batch_.emplace(model_, weights_, properties_, stream_, round_up_row_count(row_count));
}

std::vector<size_t> MicroBatchRunner::encode_sequences(const TokenBatch& batch,
                                                       IndexRange sequences,
                                                       const GpuRequest& request) {
  reserve_rows(std::max(batch.offsets[sequences.end] - batch.offsets[sequences.begin],
                        get_max_token_count(properties_)));
  micro_batch_->assign(batch, sequences);
  Graph& graph = graphs_[micro_batch_->context.row_count];
  if (!graph.executable) graph = capture_graph();
  cuda::check_status(cudaGraphLaunch(graph.executable.get(), stream_), "launch a graph");
  return request.pooling.modes.empty()
             ? copy_hidden_states(graph.hidden_states, batch, sequences, request.output.values)
             : pool_sequences(graph.hidden_states, sequences, request);
}

MicroBatchRunner::Graph MicroBatchRunner::capture_graph() {
  const bool is_fused = should_use_fused_layers(*micro_batch_);
  Rows hidden_states;
  cudaGraph_t captured_graph = nullptr;
  cuda::check_status(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed),
                     "begin a graph capture");
  try {
    micro_batch_->upload();
    hidden_states = is_fused ? launch_fused_forward_pass(*micro_batch_)
                             : launch_gemm_forward_pass(*micro_batch_);
  } catch (...) {
    if (cudaStreamEndCapture(stream_, &captured_graph) == cudaSuccess)
      std::ignore = cudaGraphDestroy(captured_graph);
    std::ignore = cudaGetLastError();
    throw;
  }
  cuda::check_status(cudaStreamEndCapture(stream_, &captured_graph), "end a graph capture");
  cudaGraphExec_t executable = nullptr;
  const cudaError_t status = cudaGraphInstantiate(&executable, captured_graph);
  Graph graph{{executable, {cuda::get_current_ordinal()}}, hidden_states};
  cuda::check_status(cudaGraphDestroy(captured_graph), "destroy a graph");
  cuda::check_status(status, "instantiate a graph");
  return graph;
}

std::vector<size_t> MicroBatchRunner::pool_sequences(Rows hidden_states, IndexRange sequences,
                                                     const GpuRequest& request) {
  const Pooling& pooling = request.pooling;
  const auto* layers = static_cast<const CudaOutputLayers*>(request.layers);
  const auto pooled_size = static_cast<int>(pooling.modes.size() * model_.get_output_size());
  const int stride = layers != nullptr ? layers->get_max_stride() : pad_column_count(pooled_size);
  const size_t row_capacity = std::bit_ceil(sequences.size());
  Rows vectors{vectors_.reserve(2 * row_capacity * stride), stride};
  PoolingParams params{
      hidden_states,
      static_cast<int>(model_.get_output_size()),
      micro_batch_->tiles.tiles,
      micro_batch_->tile_count,
      static_cast<int>(std::min(pooling.skipped_token_count, model_.max_sequence_length)),
      static_cast<int>(pooling.modes.size()),
      {},
      vectors};
  std::ranges::copy(pooling.modes, params.modes);
  launch_pooling(params, stream_);

  const LaunchContext context{Precision::kF32, static_cast<int>(sequences.size()), properties_,
                              stream_};
  if (layers != nullptr)
    vectors = layers->launch(context, {vectors, {vectors_.data() + row_capacity * stride, stride}});
  const size_t dimension = request.options.dimension;
  float* output = request.output.values + sequences.begin * dimension;
  launch_output_options(
      context, vectors, layers != nullptr ? layers->get_output_size() : pooled_size,
      request.options,
      request.output.is_on_gpu ? output : host_output_.reserve(row_capacity * dimension),
      non_finite_flags_.data());
  stream_.synchronize();
  if (!request.output.is_on_gpu)
    std::copy_n(host_output_.data(), sequences.size() * dimension, output);
  std::vector<size_t> non_finite_indices;
  for (size_t i = 0; i < sequences.size(); ++i) {
    if (non_finite_flags_.data()[i]) non_finite_indices.push_back(sequences.begin + i);
  }
  return non_finite_indices;
}

std::vector<size_t> MicroBatchRunner::copy_hidden_states(Rows hidden_states,
                                                         const TokenBatch& batch,
                                                         IndexRange sequences,
                                                         float* output) const {
  const size_t size = model_.get_output_size();
  const size_t first_token = batch.offsets[sequences.begin];
  cuda::check_status(
      cudaMemcpy2DAsync(output + first_token * size, size * sizeof(float), hidden_states.values,
                        hidden_states.stride * sizeof(float), size * sizeof(float),
                        batch.offsets[sequences.end] - first_token, cudaMemcpyDeviceToHost,
                        stream_),
      "copy hidden states");
  stream_.synchronize();
  std::vector<size_t> non_finite_indices;
  for (size_t i = sequences.begin; i < sequences.end; ++i) {
    if (!all_finite({output + batch.offsets[i] * size, batch[i].size() * size}))
      non_finite_indices.push_back(i);
  }
  return non_finite_indices;
}

}  // namespace gnomon::encoder::gpu
