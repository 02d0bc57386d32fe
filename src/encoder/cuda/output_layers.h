#pragma once

#include <array>
#include <functional>
#include <vector>

#include "encoder/cuda/weight_uploader.h"
#include "encoder/encoder.h"
#include "encoder/output_config.h"

namespace gnomon::encoder::gpu {

/// The layers of an OutputConfig on the current device. They run in f32.
class CudaOutputLayers final : public DeviceOutputLayers {
 public:
  /// The first holds the vectors, and the second is scratch space.
  using Buffers = std::array<Rows, 2>;

  CudaOutputLayers(const std::vector<OutputLayer>& layers, size_t pooled_size, size_t thread_count);

  int get_output_size() const { return output_size_; }
  /// The stride that `Buffers` need.
  int get_max_stride() const { return max_stride_; }

  /// Returns the buffer with the result.
  Rows launch(const LaunchContext& context, Buffers buffers) const;

 private:
  void add_step(WeightUploader& uploader, const DenseLayer& layer);
  void add_step(WeightUploader& uploader, const NormWeights& layer);
  void add_step(WeightUploader& uploader, const NormalizeLayer& layer);

  std::vector<std::function<void(const LaunchContext&, Buffers&)>> steps_;
  int output_size_;
  int max_stride_;
};

}  // namespace gnomon::encoder::gpu
