#pragma once

#include "encoder/cuda/micro_batch.h"

namespace gnomon::encoder::gpu {

/// Launches the forward pass of any model, with one kernel for each GEMM. Returns the hidden
/// states.
Rows launch_gemm_forward_pass(const MicroBatch& batch);

/// Writes the normalized embeddings, times `scale`, to `output`. `sums` is as in RowUpdate.
void launch_embeddings(const MicroBatch& batch, Rows output, float scale, float2* sums);

}  // namespace gnomon::encoder::gpu
