#pragma once

#include <map>
#include <optional>

#include "encoder/cuda/micro_batch.h"
#include "encoder/cuda/output_layers.h"

namespace gnomon::encoder::gpu {

/// Runs one micro-batch at a time on a dedicated stream. The forward pass is captured as a CUDA
/// graph once per row count, so that it takes one launch.
class MicroBatchRunner {
 public:
  /// Only a micro-batch of one sequence is larger.
  static size_t get_max_token_count(const cuda::DeviceProperties& properties);

  MicroBatchRunner(const Transformer& model, const DeviceWeights& weights,
                   const cuda::DeviceProperties& properties);

  /// `request.output` has rows for the entire batch. Returns the indices of the sequences with
  /// non-finite vectors.
  std::vector<size_t> encode_sequences(const TokenBatch& batch, IndexRange sequences,
                                       const GpuRequest& request);

 private:
  struct GraphDeleter {
    int ordinal;
    void operator()(cudaGraphExec_t graph) const {
      cuda::release_on_device(ordinal, [&] { std::ignore = cudaGraphExecDestroy(graph); });
    }
  };
  struct Graph {
    std::unique_ptr<CUgraphExec_st, GraphDeleter> executable;
    Rows hidden_states;
  };

  void reserve_rows(size_t row_count);
  Graph capture_graph();
  std::vector<size_t> pool_sequences(Rows hidden_states, IndexRange sequences,
                                     const GpuRequest& request);
  /// `output` is [token count of `batch`, hidden size], in host memory.
  std::vector<size_t> copy_hidden_states(Rows hidden_states, const TokenBatch& batch,
                                         IndexRange sequences, float* output) const;

  const Transformer& model_;
  const DeviceWeights& weights_;
  const cuda::DeviceProperties& properties_;
  cuda::Stream stream_;
  std::optional<MicroBatch> micro_batch_;
  cuda::DeviceArray<float> vectors_;
  cuda::PinnedArray<float> host_output_;
  cuda::PinnedArray<bool> non_finite_flags_{kMaxSequenceCount};
  /// Keyed by row count.
  std::map<int, Graph> graphs_;
};

}  // namespace gnomon::encoder::gpu
