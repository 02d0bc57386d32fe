#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "encoder/cpu/row_chunk.h"
#include "encoder/output_config.h"
#include "gnomon/matrix.h"

namespace gnomon::encoder::cpu {

/// The result is the first `options.dimension` values of `vector`.
void apply_output_options(std::span<float> vector, const OutputOptions& options);
/// A zero vector stays zero.
void normalize_vector(std::span<float> vector);

/// Runs the layers and options of an OutputConfig on the host, in float32. Thread-safe.
class OutputHead {
 public:
  OutputHead(const OutputConfig& config, size_t pooled_size);

  /// Not thread-safe.
  void set_options(const OutputOptions& options) { options_ = options; }

  /// `pooled` is [row_count, pooled_size], and `output` is [row_count, options.dimension]. Returns
  /// the index of a row that is not finite, if there is one.
  std::optional<size_t> apply(MatrixView pooled, float* output, size_t thread_count) const;

 private:
  struct Block;
  using Step = std::function<void(Block& block)>;

  void add_step(const DenseLayer& layer);
  void add_step(const NormWeights& layer);
  void add_step(const NormalizeLayer& layer);

  std::vector<Step> steps_;
  OutputOptions options_;
  size_t output_size_;
  size_t max_size_;
};

}  // namespace gnomon::encoder::cpu
