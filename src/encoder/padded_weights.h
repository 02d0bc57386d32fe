#pragma once

#include <functional>

#include "core/arithmetic.h"
#include "encoder/weights.h"

namespace gnomon::encoder {

/// Rows are padded with zeros to a multiple of the widest vector, so that no kernel has a tail.
constexpr size_t get_padded_size(size_t size) { return round_up(size, 16); }

/// A view of a linear layer as [output_size, input_size] floats, with both sizes padded.
struct PaddedWeights {
  size_t input_size;
  size_t output_size;
  /// Writes the `input_size` weights of one output channel, and returns its bias.
  std::function<float(size_t output, float* weights)> read_row;
};
/// Concatenates `layers` along the output axis, padding each.
PaddedWeights pad_weights(const FusedWeights& layers);

}  // namespace gnomon::encoder
