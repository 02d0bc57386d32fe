#pragma once

#include <cstddef>
#include <cstdint>

#include "encoder/layer_config.h"

/// Per-token operations between the GEMMs. An array of `padded_size` values is aligned, and that
/// size is a multiple of 16.
namespace gnomon::encoder::cpu {

struct NormParams {
  NormConfig::Type type;
  float epsilon;
  size_t size;
  /// Both are [get_padded_size(size)].
  const float* weight;
  const float* bias;
};
/// `input` and `output` are [params.size], at any alignment, and can be the same array.
void apply_norm(const NormParams& params, const float* input, float* output);

/// row += addend
void add_row(float* row, const float* addend, size_t padded_size);
/// row = activation(row), times `multipliers` unless that is null.
void apply_activation(Activation activation, float* row, const float* multipliers,
                      size_t padded_size);
/// `heads` is [head_count, head_dim], and `rotations` is a row of a RopeTable.
void apply_rope(float* heads, size_t head_count, size_t head_dim, const float* rotations);

struct Int16Quantization {
  float scale;
  /// The dot product of the two halves of the quantized row.
  int32_t correction;
  float max_magnitude;
  float norm;
};
/// Quantizes with the smallest scale at which the dot product of any two such rows fits in int32,
/// and the sum of any two codes in int16.
Int16Quantization quantize_int16(const float* row, size_t padded_size, int16_t* output);
/// As `quantize_int16`, but writes code i as 256 * high[i] + low[i].
Int16Quantization quantize_split_int16(const float* row, size_t padded_size, int8_t* high,
                                       int8_t* low);
void round_to_bf16(const float* row, size_t padded_size, uint16_t* output);

struct InlierStatistics {
  /// Of the values whose magnitude is at most the threshold.
  float sum_of_squares;
  size_t outlier_count;
};
InlierStatistics measure_inliers(const float* row, size_t padded_size, float threshold);
/// sums += (row / ||row||)^2. A zero row adds nothing.
void accumulate_normalized_squares(const float* row, size_t padded_size, float* sums);

}  // namespace gnomon::encoder::cpu
