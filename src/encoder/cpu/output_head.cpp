#include "encoder/cpu/output_head.h"

#include <algorithm>
#include <atomic>

#include "core/parallel.h"
#include "encoder/cpu/packed_model.h"

namespace gnomon::encoder::cpu {
namespace {

struct HostVector {
  double sum_squares(size_t count) const {
    double sum = 0;
    for (const double value : values.first(count)) sum += value * value;
    return sum;
  }
  void scale(size_t count, double factor) const {
    for (float& value : values.first(count)) value = static_cast<float>(value * factor);
  }

  std::span<float> values;
};

}  // namespace

void apply_output_options(std::span<float> vector, const OutputOptions& options) {
  truncate_and_normalize(HostVector{vector}, vector.size(), options);
}

void normalize_vector(std::span<float> vector) {
  apply_output_options(vector, {true, vector.size(), false});
}

/// The vectors of one task, which each step replaces. Their padding is finite.
struct OutputHead::Block {
  float* get_row(size_t row) { return &values[row * stride]; }

  size_t row_count;
  size_t stride;
  AlignedArray<float> values = AlignedArray<float>(row_count * stride);
  RowChunk chunk{Precision::kF32};
};

OutputHead::OutputHead(const OutputConfig& config, size_t pooled_size)
    : options_(config.options), output_size_(pooled_size), max_size_(pooled_size) {
  for (const OutputLayer& layer : config.layers)
    std::visit([&](const auto& alternative) { add_step(alternative); }, layer);
}

void OutputHead::add_step(const DenseLayer& layer) {
  output_size_ = layer.weights.weight.rows;
  max_size_ = std::max(max_size_, output_size_);
  FusedWeights weights = {layer.weights};
  if (layer.residual_proj) weights.push_back(*layer.residual_proj);
  steps_.emplace_back([linear = std::shared_ptr(make_linear(weights, Precision::kF32)),
                       size = get_padded_size(output_size_), activation = layer.activation,
                       has_residual = layer.has_residual,
                       has_projection = weights.size() > 1](Block& block) {
    block.chunk.store_inputs(*linear, [&](size_t row, float*) { return block.get_row(row); });
    block.chunk.apply_linear(*linear, [&](size_t row, float* values) {
      apply_activation(activation, values, nullptr, size);
      if (has_residual) add_row(values, has_projection ? values + size : block.get_row(row), size);
      std::copy_n(values, size, block.get_row(row));
    });
  });
}

void OutputHead::add_step(const NormWeights& layer) {
  steps_.emplace_back([norm = std::make_shared<PaddedNorm>(layer)](Block& block) {
    for (size_t row = 0; row < block.row_count; ++row)
      norm->apply(block.get_row(row), block.get_row(row));
  });
}

void OutputHead::add_step(const NormalizeLayer& /*layer*/) {
  steps_.emplace_back([size = output_size_](Block& block) {
    for (size_t row = 0; row < block.row_count; ++row) normalize_vector({block.get_row(row), size});
  });
}

std::optional<size_t> OutputHead::apply(MatrixView pooled, float* output,
                                        size_t thread_count) const {
  constexpr size_t kRowsPerTask = 32;
  std::atomic<size_t> non_finite_row = SIZE_MAX;
  parallel_for_blocks(pooled.rows(), kRowsPerTask, thread_count, [&](IndexRange rows, size_t) {
    Block block{rows.size(), get_padded_size(max_size_)};
    if (!steps_.empty())
      block.chunk.reset(rows.size(), pooled.rows() <= kRowsPerTask ? thread_count : 1);
    for (size_t i = 0; i < rows.size(); ++i)
      std::ranges::copy(pooled.row(rows.begin + i), block.get_row(i));
    for (const Step& step : steps_) step(block);
    for (size_t i = rows.size(); i-- > 0;) {
      const std::span vector(block.get_row(i), output_size_);
      apply_output_options(vector, options_);
      if (!all_finite(vector.first(options_.dimension))) non_finite_row = rows.begin + i;
      std::copy_n(vector.begin(), options_.dimension,
                  output + (rows.begin + i) * options_.dimension);
    }
  });
  return non_finite_row == SIZE_MAX ? std::nullopt : std::optional(non_finite_row.load());
}

}  // namespace gnomon::encoder::cpu
