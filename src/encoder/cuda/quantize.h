#pragma once

#include "encoder/cuda/activations.h"

namespace gnomon::encoder::gpu {

/// The largest finite value of e4m3.
inline constexpr float kMaxFp8Value = 448;

/// Converts `count` values, a multiple of 4, to e4m3.
void launch_fp8_conversion(const float* source, size_t count, void* destination,
                           cudaStream_t stream);

/// Quantizes the first `output.stride` columns of the f16 matrix `source`.
void launch_quantization(const LaunchContext& context, Rows source, const QuantizedRows& output);

}  // namespace gnomon::encoder::gpu
