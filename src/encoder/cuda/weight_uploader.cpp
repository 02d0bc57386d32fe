#include "encoder/cuda/weight_uploader.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "core/parallel.h"
#include "encoder/cuda/quantize.h"

namespace gnomon::encoder::gpu {
namespace {

std::vector<float> read_parameters(const Tensor& tensor, size_t size, float default_value) {
  std::vector<float> values(size, default_value);
  if (tensor.rows > 0) tensor.read_row(0, values.data());
  return values;
}

double compute_dot_product(std::span<const float> first, std::span<const float> second) {
  return std::transform_reduce(first.begin(), first.end(), second.begin(), 0.0);
}

/// Rewrites one row so that it gives the same result on an input that is only scaled. Returns the
/// term to add to its bias.
float fold_norm(const HostNorm& norm, std::span<float> weights) {
  const double bias = compute_dot_product(weights, norm.bias);
  const double sum = compute_dot_product(weights, norm.weight);
  // (x - mean(x)) . w = x . (w - mean(w))
  const float mean = norm.config.type == NormConfig::Type::kLayerNorm
                         ? static_cast<float>(sum / static_cast<double>(weights.size()))
                         : 0;
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = weights[i] * norm.weight[i] - mean;
  return static_cast<float>(bias);
}

/// Returns the scale that `values` were divided by.
float scale_to_fp8_range(std::span<float> values) {
  float scale = std::numeric_limits<float>::min();
  for (const float value : values) scale = std::max(scale, std::abs(value) / kMaxFp8Value);
  for (float& value : values) value /= scale;
  return scale;
}

/// `get_column` must increase, and never be below its argument.
void spread_columns(std::span<float> row, size_t count, const IndexMap& get_column) {
  for (size_t i = count; i-- > 0;) std::swap(row[i], row[get_column(i)]);
}

}  // namespace

HostNorm::HostNorm(const NormWeights& norm)
    : config(norm.config),
      weight(read_parameters(norm.parameters.weight, norm.size, 1 - config.weight_offset)),
      bias(read_parameters(norm.parameters.bias, norm.size, 0)) {
  for (float& value : weight) value += config.weight_offset;
}

cuda::DeviceArray<float> WeightUploader::upload_floats(std::span<const float> values) {
  cuda::DeviceArray<float> array;
  if (!values.empty()) stream_.upload(values, array);
  stream_.synchronize();
  return array;
}

cuda::DeviceArray<char> WeightUploader::upload_rows(
    size_t row_count, size_t column_count, bool is_fp8,
    FunctionRef<void(size_t, std::span<float>)> write_row) {
  constexpr size_t kMaxChunkSize = size_t{1} << 22;
  constexpr size_t kRowsPerTask = 64;
  const size_t row_bytes = column_count * (is_fp8 ? 1 : get_element_bytes(precision_));
  cuda::DeviceArray<char> array(row_count * row_bytes);
  const size_t rows_per_chunk = ceil_div(kMaxChunkSize, column_count);
  for (size_t first_row = 0; first_row < row_count; first_row += rows_per_chunk) {
    const size_t chunk_row_count = std::min(rows_per_chunk, row_count - first_row);
    float* chunk = staging_buffer_.reserve(chunk_row_count * column_count);
    parallel_for_blocks(chunk_row_count, kRowsPerTask, thread_count_, [&](IndexRange rows, size_t) {
      for (size_t row = rows.begin; row < rows.end; ++row) {
        const std::span values(chunk + row * column_count, column_count);
        std::ranges::fill(values, 0.0F);
        write_row(first_row + row, values);
      }
    });
    char* destination = array.data() + first_row * row_bytes;
    if (is_fp8) {
      launch_fp8_conversion(chunk, chunk_row_count * column_count, destination, stream_);
    } else {
      launch_conversion(chunk, chunk_row_count * column_count, precision_, destination, stream_);
    }
    stream_.synchronize();
  }
  return array;
}

cuda::DeviceArray<char> WeightUploader::upload_table(const Tensor& table) {
  if (table.rows == 0) return {};
  return upload_rows(
      table.rows, pad_column_count(table.columns), /*is_fp8=*/false,
      [&](size_t row, std::span<float> values) { table.read_row(row, values.data()); });
}

DeviceNorm WeightUploader::upload_norm(const NormWeights& norm, const IndexMap& get_column) {
  const HostNorm source(norm);
  // A head can be padded to almost twice its size.
  const auto upload_parameters = [&](const std::vector<float>& values) {
    std::vector<float> padded(pad_column_count(2 * values.size()));
    for (size_t i = 0; i < values.size(); ++i) padded[get_column ? get_column(i) : i] = values[i];
    return upload_floats(padded);
  };
  return {norm.config.type == NormConfig::Type::kLayerNorm ? NormParams::Type::kLayerNorm
                                                           : NormParams::Type::kRmsNorm,
          norm.config.epsilon, static_cast<int>(norm.size), upload_parameters(source.weight),
          upload_parameters(source.bias)};
}

DeviceLinear WeightUploader::upload_linear(const FusedWeights& parts, const LinearLayout& layout,
                                           std::vector<ColumnGain>* gains) {
  struct SourceRow {
    const Tensor* matrix = nullptr;
    size_t row = 0;
  };
  std::vector<SourceRow> sources(layout.output_size);
  std::vector<float> bias =
      layout.residual_norm != nullptr ? HostNorm(*layout.residual_norm).bias : std::vector<float>();
  bias.resize(layout.output_size);
  for (size_t part = 0; part < parts.size(); ++part) {
    const Tensor& matrix = parts[part].weight;
    const std::vector<float> part_bias = read_parameters(parts[part].bias, matrix.rows, 0);
    for (size_t row = 0; row < matrix.rows; ++row) {
      const size_t column = layout.get_output_column(part, row);
      sources[column] = {&matrix, row};
      bias[column] += part_bias[row];
    }
  }

  std::optional<HostNorm> norm;
  if (layout.input_norm != nullptr) norm.emplace(*layout.input_norm);
  if (gains != nullptr) gains->assign(layout.output_size, {});
  const bool is_fp8 = layout.allows_fp8 && precision_ == Precision::kFp8;
  std::vector<float> scales(is_fp8 ? layout.output_size : 0);
  auto weights = upload_rows(
      layout.output_size, layout.input_size, is_fp8, [&](size_t row, std::span<float> values) {
        const size_t column = permute_weight_row(static_cast<int>(row));
        const auto [matrix, source_row] = sources[column];
        if (matrix == nullptr) return;
        matrix->read_row(source_row, values.data());
        if (norm) bias[column] += fold_norm(*norm, values.first(matrix->columns));
        if (layout.get_input_column)
          spread_columns(values, matrix->columns, layout.get_input_column);
        if (gains != nullptr)
          (*gains)[column] = {static_cast<float>(std::sqrt(compute_dot_product(values, values))),
                              std::abs(bias[column])};
        if (is_fp8) scales[column] = scale_to_fp8_range(values);
      });
  if (std::ranges::count(bias, 0.0F) == layout.output_size) bias.clear();
  return {.input_size = layout.input_size,
          .output_size = layout.output_size,
          .weights = std::move(weights),
          .bias = upload_floats(bias),
          .weight_scales = upload_floats(scales)};
}

}  // namespace gnomon::encoder::gpu
