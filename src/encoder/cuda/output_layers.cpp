#include "encoder/cuda/output_layers.h"

#include <algorithm>
#include <cmath>

namespace gnomon::encoder::gpu {

CudaOutputLayers::CudaOutputLayers(const std::vector<OutputLayer>& layers, size_t pooled_size,
                                   size_t thread_count)
    : output_size_(static_cast<int>(pooled_size)), max_stride_(pad_column_count(pooled_size)) {
  WeightUploader uploader(Precision::kF32, thread_count);
  for (const OutputLayer& layer : layers)
    std::visit([&](const auto& alternative) { add_step(uploader, alternative); }, layer);
}

Rows CudaOutputLayers::launch(const LaunchContext& context, Buffers buffers) const {
  for (const auto& step : steps_) step(context, buffers);
  return buffers[0];
}

void CudaOutputLayers::add_step(WeightUploader& uploader, const DenseLayer& layer) {
  const LinearLayout layout{pad_column_count(output_size_),
                            pad_column_count(layer.weights.weight.rows)};
  const auto upload = [&](const WeightAndBias& weights) {
    return std::make_shared<DeviceLinear>(uploader.upload_linear({weights}, layout));
  };
  output_size_ = static_cast<int>(layer.weights.weight.rows);
  max_stride_ = std::max(max_stride_, layout.output_size);
  steps_.emplace_back([linear = upload(layer.weights),
                       residual_proj = layer.residual_proj ? upload(*layer.residual_proj) : nullptr,
                       activation = layer.activation, has_residual = layer.has_residual,
                       size = output_size_](const LaunchContext& context, Buffers& buffers) {
    const auto [input, output] = buffers;
    GemmParams params = linear->get_params(input, output);
    params.epilogue = Epilogue::kActivation;
    params.activation = activation;
    launch_gemm(context, params);
    if (has_residual && residual_proj) {
      params = residual_proj->get_params(input, output);
      params.epilogue = Epilogue::kResidual;
      launch_gemm(context, params);
    } else if (has_residual) {
      launch_row_update(context, input,
                        {.size = size, .target = output, .mode = RowUpdate::Mode::kAdd});
    }
    buffers = {output, input};
  });
}

void CudaOutputLayers::add_step(WeightUploader& uploader, const NormWeights& layer) {
  steps_.emplace_back([norm = std::make_shared<DeviceNorm>(uploader.upload_norm(layer))](
                          const LaunchContext& context, Buffers& buffers) {
    launch_row_update(context, buffers[0], {norm->size, buffers[0], norm->get_params()});
  });
}

void CudaOutputLayers::add_step(WeightUploader& /*uploader*/, const NormalizeLayer& /*layer*/) {
  // An RMS norm, with the epsilon that keeps a zero vector zero.
  steps_.emplace_back([size = output_size_](const LaunchContext& context, Buffers& buffers) {
    launch_row_update(context, buffers[0],
                      {.size = size,
                       .target = buffers[0],
                       .norm = {NormParams::Type::kRmsNorm, 1e-24F / static_cast<float>(size)},
                       .output_scale = 1 / std::sqrt(static_cast<float>(size))});
  });
}

}  // namespace gnomon::encoder::gpu
