#pragma once

#include <functional>
#include <span>
#include <vector>

#include "encoder/cuda/gemm.h"
#include "encoder/cuda/row_ops.h"
#include "encoder/weights.h"

namespace gnomon::encoder::gpu {

struct DeviceNorm {
  NormParams get_params() const { return {type, epsilon, weight.data(), bias.data()}; }

  NormParams::Type type;
  float epsilon;
  /// Unpadded.
  int size;
  cuda::DeviceArray<float> weight;
  cuda::DeviceArray<float> bias;
};

struct DeviceLinear {
  /// Returns the params of a plain GEMM.
  GemmParams get_params(Rows input, Rows output) const {
    GemmParams params{input, weights.data(), input_size, output_size, bias.data(), output};
    params.weight_scales = weight_scales.data();
    return params;
  }

  int input_size = 0;
  int output_size = 0;
  cuda::DeviceArray<char> weights;
  /// Null if it is zero.
  cuda::DeviceArray<float> bias;
  /// A power of two that the output is stored multiplied by, to keep it in the range of f16.
  float output_scale = 1;
  /// Null unless `weights` are e4m3.
  cuda::DeviceArray<float> weight_scales = {};
};

/// A norm's parameters in f32, with ones and zeros where it has none.
struct HostNorm {
  explicit HostNorm(const NormWeights& norm);

  NormConfig config;
  std::vector<float> weight;
  std::vector<float> bias;
};

using IndexMap = std::function<size_t(size_t index)>;

/// How linear layers are arranged in the matrix of one GEMM.
struct LinearLayout {
  /// Both are padded.
  int input_size;
  int output_size;
  /// Returns the output column of row `row` of layer `part`.
  std::function<size_t(size_t part, size_t row)> get_output_column = [](size_t, size_t row) {
    return row;
  };
  /// Null for the identity.
  IndexMap get_input_column = {};
  /// A norm on the input, whose parameters and centering are folded into the weights.
  const NormWeights* input_norm = nullptr;
  /// A norm on the residual, whose bias is folded into the bias.
  const NormWeights* residual_norm = nullptr;
  /// Whether the weights are e4m3 under Precision::kFp8.
  bool allows_fp8 = false;
};

/// The magnitude of an output column is at most `weight_norm` times the L2 norm of the input, plus
/// `bias`.
struct ColumnGain {
  float get_bound(float input_norm) const { return weight_norm * input_norm + bias; }

  float weight_norm = 0;
  float bias = 0;
};

/// Converts, pads and copies parameters to the current device. Each call synchronizes.
class WeightUploader {
 public:
  WeightUploader(Precision precision, size_t thread_count)
      : precision_(precision), thread_count_(thread_count) {}

  /// The result's `data()` is null if `values` is empty.
  cuda::DeviceArray<float> upload_floats(std::span<const float> values);
  /// Pads the rows, and converts them to the element type.
  cuda::DeviceArray<char> upload_table(const Tensor& table);
  /// `get_column` moves the parameters, and is null for the identity.
  DeviceNorm upload_norm(const NormWeights& norm, const IndexMap& get_column = {});
  /// `gains`, if not null, receives [layout.output_size] values.
  DeviceLinear upload_linear(const FusedWeights& parts, const LinearLayout& layout,
                             std::vector<ColumnGain>* gains = nullptr);

 private:
  /// `write_row` receives a row of zeros, and is called concurrently.
  cuda::DeviceArray<char> upload_rows(size_t row_count, size_t column_count, bool is_fp8,
                                      FunctionRef<void(size_t row, std::span<float>)> write_row);

  Precision precision_;
  size_t thread_count_;
  cuda::Stream stream_;
  cuda::PinnedArray<float> staging_buffer_;
};

}  // namespace gnomon::encoder::gpu
