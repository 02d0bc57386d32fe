#include <algorithm>
#include <cmath>

#include "encoder/cuda/device_inputs.h"
#include "encoder/cuda/pooling.h"
#include "encoder/kernel_runner.h"

namespace gnomon::encoder::test {
namespace {

class CudaKernelRunner final : public KernelRunner {
 public:
  explicit CudaKernelRunner(int ordinal) : guard_(ordinal), properties_(ordinal) {}

  bool supports_gemm(Precision /*precision*/) const override { return true; }

  Floats run_linear(Precision precision, const LinearLayer& linear, const Floats& input,
                    Activation activation) override {
    // Nonzero, to detect an epilogue that adds to the output instead of overwriting it.
    const DeviceRows output(precision,
                            Floats(input.size() / linear.in_features * linear.out_features, 100),
                            linear.out_features);
    run_gemm(precision, linear, input, output,
             activation == Activation::kGelu ? gpu::Epilogue::kActivation : gpu::Epilogue::kLinear);
    return output.download(stream_);
  }

  Floats run_gelu(const Floats& input) override {
    return run_linear(Precision::kF32, {1, 1, {1}, {0}}, input, Activation::kGelu);
  }

  Floats run_residual_layer_norm(Precision precision, const LinearLayer& linear,
                                 const Floats& input, const Floats& residual,
                                 const LayerNorm& norm) override {
    const DeviceRows states(precision, residual, linear.out_features);
    run_gemm(precision, linear, input, states, gpu::Epilogue::kResidual);
    const gpu::DeviceNorm device_norm = upload_norm(norm);
    gpu::launch_row_update(get_context(precision, residual.size() / linear.out_features),
                           states.get_rows(),
                           {device_norm.size, states.get_rows(), device_norm.get_params()});
    return states.download(stream_);
  }

  Floats run_attention(Precision precision, const AttentionInput& input) override {
    return run_cuda_attention(precision, input, gpu::kQueryTileSize);
  }

  Floats run_embedding_lookup(Precision precision, const EmbeddingInput& input) override {
    const size_t size = input.norm.weight.size();
    std::vector<gpu::Token> tokens;
    for (const size_t length : input.sequence_lengths) {
      for (uint32_t position = 0; position < length; ++position)
        tokens.push_back({input.token_ids[tokens.size()], input.type_ids[tokens.size()], position});
    }
    const auto device_tokens = upload_vector(tokens);
    const DeviceRows token_table(precision, input.token_table, size);
    const DeviceRows type_table(precision, input.type_table, size);
    const DeviceRows position_table(precision, input.position_table, size);
    const gpu::DeviceNorm norm = upload_norm(input.norm);
    const DeviceRows states(precision, Floats(tokens.size() * size), size);
    gpu::launch_embedding_lookup(get_context(precision, tokens.size()), device_tokens.data(),
                                 {token_table.get_rows().values, type_table.get_rows().values,
                                  position_table.get_rows().values, 1},
                                 {norm.size, states.get_rows(), norm.get_params()});
    return states.download(stream_);
  }

  Floats run_pooling(Precision /*precision*/, const Pooling& pooling,
                     const std::vector<size_t>& sequence_lengths, const Floats& hidden_states,
                     size_t hidden_size) override {
    const auto host_tiles = make_query_tiles(sequence_lengths, gpu::kQueryTileSize);
    const auto tiles = upload_vector(host_tiles);
    const DeviceRows states(Precision::kF32, hidden_states, hidden_size);
    const size_t size = pooling.modes.size() * hidden_size;
    const DeviceRows output(Precision::kF32, Floats(sequence_lengths.size() * size, NAN), size);
    gpu::PoolingParams params{states.get_rows(),
                              static_cast<int>(hidden_size),
                              tiles.data(),
                              static_cast<int>(host_tiles.size()),
                              static_cast<int>(pooling.skipped_token_count),
                              static_cast<int>(pooling.modes.size()),
                              {},
                              output.get_rows()};
    std::ranges::copy(pooling.modes, params.modes);
    gpu::launch_pooling(params, stream_);
    return output.download(stream_);
  }

 private:
  gpu::LaunchContext get_context(Precision precision, size_t row_count) const {
    return {precision, static_cast<int>(row_count), properties_, stream_};
  }

  static gpu::DeviceNorm upload_norm(const LayerNorm& norm) {
    const size_t size = norm.weight.size();
    return gpu::WeightUploader(Precision::kF32, 1)
        .upload_norm({{.epsilon = norm.epsilon},
                      size,
                      {view_as_tensor(norm.weight, size), view_as_tensor(norm.bias, size)}});
  }

  void run_gemm(Precision precision, const LinearLayer& linear, const Floats& input,
                const DeviceRows& output, gpu::Epilogue epilogue) const {
    const gpu::DeviceLinear weights =
        gpu::WeightUploader(precision, 1)
            .upload_linear({{view_as_tensor(linear.weight, linear.in_features),
                             view_as_tensor(linear.bias, linear.out_features)}},
                           {gpu::pad_column_count(linear.in_features),
                            gpu::pad_column_count(linear.out_features)});
    const DeviceRows rows(precision, input, linear.in_features);
    gpu::GemmParams params = weights.get_params(rows.get_rows(), output.get_rows());
    params.epilogue = epilogue;
    params.activation = encoder::Activation::kGelu;
    gpu::launch_gemm(get_context(precision, input.size() / linear.in_features), params);
    stream_.synchronize();
  }

  cuda::DeviceGuard guard_;
  cuda::DeviceProperties properties_;
  cuda::Stream stream_;
};

}  // namespace

std::unique_ptr<KernelRunner> make_cuda_kernel_runner(int ordinal) {
  return std::make_unique<CudaKernelRunner>(ordinal);
}

}  // namespace gnomon::encoder::test
