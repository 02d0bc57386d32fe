#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "encoder/cpu/linear.h"
#include "encoder/cpu/row_ops.h"
#include "encoder/relative_position_bias.h"
#include "encoder/transformer.h"

namespace gnomon::encoder::cpu {

using LinearPtr = std::unique_ptr<Linear>;

struct PaddedNorm {
  explicit PaddedNorm(const NormWeights& weights);

  /// `input` and `output` are [size], and can be the same array.
  void apply(const float* input, float* output) const {
    apply_norm({config.type, config.epsilon, size, weight.data(), bias.data()}, input, output);
  }

  NormConfig config;
  size_t size;
  /// Both are [get_padded_size(size)].
  AlignedArray<float> weight;
  AlignedArray<float> bias;
};

using PackedLayer = Layer<LinearPtr, PaddedNorm>;

/// A transformer with its weights in the layout of this CPU's kernels. Thread-safe.
class PackedModel {
 public:
  PackedModel(Transformer model, Precision requested_precision, size_t thread_count);

  /// Returns a table for a sequence of up to `length` tokens, or of exactly that many if the
  /// frequencies depend on it.
  std::shared_ptr<const RopeTable> get_rope_table(const RopeConfig& config, size_t length) const;

  /// Its embedding tables remain readable.
  Transformer source;
  Precision precision;
  RelativePositionBias position_bias;
  std::optional<PaddedNorm> embedding_norm;
  std::optional<PaddedNorm> final_norm;
  /// May be null.
  LinearPtr final_proj;
  std::vector<PackedLayer> layers;

 private:
  mutable std::mutex rope_mutex_;
  mutable std::vector<std::pair<RopeConfig, std::shared_ptr<const RopeTable>>> rope_tables_;
};

}  // namespace gnomon::encoder::cpu
