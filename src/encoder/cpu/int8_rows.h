#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/modular_acc16.h"

/// Quantization for int8 GEMM. Activations have a scale per token, so that a token
/// does not depend on its batch. Weights have a scale per output channel. Each array is [size],
/// aligned, and `size` is padded.
namespace gnomon::encoder::cpu {

/// value = scale * code + offset
struct AffineQuantization {
  float scale;
  float offset;
};

struct Int8WeightQuantization {
  float scale;
  /// The sum of the dequantized weights.
  float sum;
};

/// Rotates `row` as `quantize_uint8` does, and writes integers in the int8 range.
Int8WeightQuantization quantize_int8_weights(const float* row, size_t size, float* codes);

/// Applies a Hadamard rotation to groups of 8 values, which preserves dot products, and quantizes
/// asymmetrically. Without the rotation, a few outlier channels would take most of the int8 range.
AffineQuantization quantize_uint8(const float* row, size_t size, uint8_t* output);

/// These two rotate `row` likewise, write an operand of modular_acc16.h with `size` padded to whole
/// blocks, and return the scale.
float quantize_modular_activations(const float* row, size_t size, modular_acc16::Block* blocks);
float quantize_modular_weights(const float* row, size_t size, uint8_t* codes);

/// row = row * input.scale * weight_scales + input.offset * weight_sums + bias. On entry, `row`
/// holds the bits of int32 sums.
void dequantize_sums(float* row, size_t size, AffineQuantization input, const float* weight_scales,
                     const float* weight_sums, const float* bias);

}  // namespace gnomon::encoder::cpu
