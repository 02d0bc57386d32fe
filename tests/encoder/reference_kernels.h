#pragma once

#include <vector>

#include "encoder/kernel_inputs.h"
#include "encoder/pooling.h"

/// Naive double-precision implementations, with the shapes of the KernelRunner methods.
namespace gnomon::encoder::test {

using Doubles = std::vector<double>;

inline Doubles to_doubles(const Floats& values) { return {values.begin(), values.end()}; }

namespace reference {

Doubles compute_linear(const LinearLayer& linear, const Doubles& input);
/// The erf form.
Doubles compute_gelu(Doubles values);
Doubles compute_residual_layer_norm(const LinearLayer& linear, const Doubles& input,
                                    const Doubles& residual, const LayerNorm& norm);
Doubles compute_attention(const AttentionInput& input);
Doubles compute_embeddings(const EmbeddingInput& input);
Doubles compute_pooling(const Pooling& pooling, const std::vector<size_t>& sequence_lengths,
                        const Floats& hidden_states, size_t hidden_size);

}  // namespace reference
}  // namespace gnomon::encoder::test
