#pragma once

#include <memory>

#include "encoder/kernel_inputs.h"
#include "encoder/pooling.h"
#include "gnomon/precision.h"

namespace gnomon::encoder::test {

enum class Activation { kNone, kGelu };

/// Runs one device's encoder kernels on host matrices, which are row-major and unpadded. On the CPU
/// `precision` affects only GEMMs and attention; on the GPU it is also the type of the activations.
class KernelRunner {
 public:
  virtual ~KernelRunner() = default;

  /// False for bf16 on a CPU without bf16 instructions.
  virtual bool supports_gemm(Precision precision) const = 0;

  /// [row_count, in_features] -> [row_count, out_features]
  virtual Floats run_linear(Precision precision, const LinearLayer& linear, const Floats& input,
                            Activation activation) = 0;
  /// The standalone f32 kernel.
  virtual Floats run_gelu(const Floats& input) = 0;
  /// Returns norm(linear(input) + residual), [row_count, out_features]. It includes the GEMM
  /// because the GPU adds the residual in the GEMM's epilogue.
  virtual Floats run_residual_layer_norm(Precision precision, const LinearLayer& linear,
                                         const Floats& input, const Floats& residual,
                                         const LayerNorm& norm) = 0;
  /// Returns [token_count, head_count, head_dim].
  virtual Floats run_attention(Precision precision, const AttentionInput& input) = 0;
  /// Returns the layer norm of the summed embeddings, [token_count, hidden_size].
  virtual Floats run_embedding_lookup(Precision precision, const EmbeddingInput& input) = 0;
  /// [token_count, hidden_size] -> [sequence_count, pooling.modes.size(), hidden_size]
  virtual Floats run_pooling(Precision precision, const Pooling& pooling,
                             const std::vector<size_t>& sequence_lengths,
                             const Floats& hidden_states, size_t hidden_size) = 0;
};

std::unique_ptr<KernelRunner> make_cpu_kernel_runner();
std::unique_ptr<KernelRunner> make_cuda_kernel_runner(int ordinal);

}  // namespace gnomon::encoder::test
