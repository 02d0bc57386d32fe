#include <algorithm>
#include <cmath>
#include <numeric>

#include "encoder/cpu/attention.h"
#include "encoder/cpu/gemm_helpers.h"
#include "encoder/cpu/micro_batch_runner.h"
#include "encoder/cpu/row_ops.h"
#include "encoder/kernel_runner.h"

namespace gnomon::encoder::test {
namespace {

/// Returns an aligned, zero-padded copy, as the row kernels require.
AlignedArray<float> to_padded_row(const float* values, size_t count) {
  AlignedArray<float> row(get_padded_size(count));
  std::copy_n(values, count, row.data());
  return row;
}

class CpuKernelRunner final : public KernelRunner {
 public:
  bool supports_gemm(Precision precision) const override {
    return precision != Precision::kBF16 || get_cpu_features().has_avx512_bf16;
  }

  /// Takes at most kBlockRows rows.
  Floats run_linear(Precision precision, const LinearLayer& layer, const Floats& input,
                    Activation activation) override {
    const size_t row_count = input.size() / layer.in_features;
    const auto linear = pack_linear(layer, precision);
    const AlignedArray<float> block =
        multiply_block(*linear, make_gemm_input(precision, input, layer.in_features), 0, row_count);
    Floats output(row_count * layer.out_features);
    for (size_t row = 0; row < row_count; ++row)
      std::copy_n(&block[row * linear->get_output_stride()], layer.out_features,
                  &output[row * layer.out_features]);
    return activation == Activation::kGelu ? run_gelu(output) : output;
  }

  Floats run_gelu(const Floats& input) override {
    AlignedArray<float> row = to_padded_row(input.data(), input.size());
    cpu::apply_activation(encoder::Activation::kGelu, row.data(), nullptr, row.size());
    return {row.data(), row.data() + input.size()};
  }

  Floats run_residual_layer_norm(Precision precision, const LinearLayer& layer, const Floats& input,
                                 const Floats& residual, const LayerNorm& norm) override {
    const size_t hidden_size = layer.out_features;
    const AlignedArray<float> weight = to_padded_row(norm.weight.data(), hidden_size);
    const AlignedArray<float> bias = to_padded_row(norm.bias.data(), hidden_size);
    Floats output = run_linear(precision, layer, input, Activation::kNone);
    for (size_t offset = 0; offset < output.size(); offset += hidden_size) {
      AlignedArray<float> row = to_padded_row(&residual[offset], hidden_size);
      const AlignedArray<float> update = to_padded_row(&output[offset], hidden_size);
      cpu::add_row(row.data(), update.data(), row.size());
      cpu::apply_norm(
          {NormConfig::Type::kLayerNorm, norm.epsilon, hidden_size, weight.data(), bias.data()},
          row.data(), row.data());
      std::copy_n(row.data(), hidden_size, &output[offset]);
    }
    return output;
  }

  Floats run_attention(Precision precision, const AttentionInput& input) override {
    const size_t hidden_size = input.hidden_size();
    const AttentionConfig config =
        make_bert_layer_config(hidden_size, input.head_count, 1).attention;
    Floats qkv = input.qkv;
    float* rows = qkv.data();
    Floats context;
    for (const size_t length : input.sequence_lengths) {
      for (size_t head = 0; head < input.head_count; ++head) {
        float* queries = rows + head * input.head_dim;
        cpu::compute_attention({config,
                                queries,
                                queries + hidden_size,
                                queries + 2 * hidden_size,
                                3 * hidden_size,
                                length,
                                {0, length},
                                input.get_head_bias(head)},
                               precision, 1);
      }
      for (size_t i = 0; i < length; ++i, rows += 3 * hidden_size)
        context.insert(context.end(), rows, rows + hidden_size);
    }
    return context;
  }

  /// The lookup is not a separate kernel, so this runs the first operation of a model with no
  /// layers.
  Floats run_embedding_lookup(Precision precision, const EmbeddingInput& input) override {
    const size_t hidden_size = input.norm.weight.size();
    const size_t token_count = input.token_ids.size();
    Transformer model;
    model.hidden_size = hidden_size;
    model.embedding_norm = {
        {.epsilon = input.norm.epsilon},
        hidden_size,
        {to_tensor(input.norm.weight, hidden_size), to_tensor(input.norm.bias, hidden_size)}};
    model.token_embeddings = to_tensor(input.token_table, hidden_size);
    model.token_type_embeddings = to_tensor(input.type_table, hidden_size);
    model.position_embeddings = to_tensor(input.position_table, hidden_size);
    std::vector<size_t> offsets(input.sequence_lengths.size() + 1);
    std::partial_sum(input.sequence_lengths.begin(), input.sequence_lengths.end(),
                     offsets.begin() + 1);
    const TokenBatch batch{input.token_ids, input.type_ids, offsets, nullptr};
    const cpu::PackedModel packed_model(model, precision, 1);
    const Pooling pooling{.modes = {}};
    cpu::Workspace workspace(packed_model, token_count);
    cpu::Profiler profiler;
    cpu::MicroBatchRunner runner(packed_model, batch, {0, batch.size()}, pooling, workspace, 1,
                                 profiler);
    runner.apply_embeddings();
    Floats output(token_count * hidden_size);
    runner.apply_pooling(output.data());
    return output;
  }

  Floats run_pooling(Precision /*precision*/, const Pooling& pooling,
                     const std::vector<size_t>& sequence_lengths, const Floats& hidden_states,
                     size_t hidden_size) override {
    const size_t pooled_dimension = pooling.modes.size() * hidden_size;
    Floats output(sequence_lengths.size() * pooled_dimension, NAN);
    const float* rows = hidden_states.data();
    for (size_t i = 0; i < sequence_lengths.size(); ++i) {
      pool_hidden_states(pooling, rows, sequence_lengths[i], hidden_size, hidden_size,
                         &output[i * pooled_dimension]);
      rows += sequence_lengths[i] * hidden_size;
    }
    return output;
  }
};

}  // namespace

std::unique_ptr<KernelRunner> make_cpu_kernel_runner() {
  return std::make_unique<CpuKernelRunner>();
}

}  // namespace gnomon::encoder::test
