// Recognition proves equivalence; it does not rely on node names. A symbolic trace first evaluates
// every shape, mask and position for all batches at once, and reduces reshapes and transposes to
// layouts. The remaining arithmetic on hidden states is matched here, from the output back to the
// token ids.

#include "encoder/onnx/recognize/recognize.h"

#include <algorithm>
#include <cmath>

#include "encoder/onnx/recognize/patterns.h"
#include "encoder/onnx/recognize/trace.h"
#include "encoder/relative_position_bias.h"

namespace gnomon::encoder {
namespace recognize {
namespace {

using enum Variable;

constexpr size_t kMaxPositionCount = size_t{1} << 17;
/// Old exports add this to masked scores. Its softmax weight already underflows to 0 in float32.
constexpr double kMaxMaskValue = -10000;

SymExpr to_expr(size_t count) { return {static_cast<double>(count)}; }

class TransformerMatcher {
 public:
  explicit TransformerMatcher(size_t max_sequence_length)
      : max_sequence_length_(max_sequence_length) {}

  Transformer match(const Value& output) {
    if (output.layout.rank() != 3)
      throw_mismatch(output, "of shape [batch, sequence, hidden_size]");
    hidden_shape_ = {kBatchSize, kSequenceLength, output.dims()[2]};
    model_.hidden_size = static_cast<size_t>(hidden_shape_[2].get_constant());
    MatchedOperator norm = match_norm(output);
    while (get_op_type(norm.input) == "Add" &&
           std::ranges::any_of(norm.input.term->inputs, is_linear)) {
      norm = match_norm(match_layer(norm));
    }
    std::ranges::reverse(model_.layers);
    model_.embedding_norm = to_norm_weights(norm);
    match_embeddings(norm.input, 0);
    check_supported(!model_.layers.empty() && model_.token_embeddings.rows > 0 &&
                        model_.position_embeddings.rows > 0,
                    "it lacks layers, token embeddings or position embeddings");
    model_.max_sequence_length = model_.position_embeddings.rows - model_.get_first_position();
    check_supported(model_.max_sequence_length == max_sequence_length_,
                    "its position embeddings have an unsupported offset");
    return std::move(model_);
  }

 private:
  /// Layers are matched from last to first, and all must have the same `setting`.
  template <class T>
  void set_shared_setting(T& setting, const T& actual, const Value& location) const {
    if (!model_.layers.empty() && setting != actual)
      throw_mismatch(location, "consistent with the other layers");
    setting = actual;
  }

  MatchedOperator match_norm(const Value& value) {
    if (value.dims() != hidden_shape_)
      throw_mismatch(value, "of shape [batch, sequence, hidden_size]");
    MatchedOperator norm = match_layer_norm(value);
    if (epsilon_.value_or(norm.epsilon) != norm.epsilon)
      throw_mismatch(value, "a LayerNorm with the same epsilon as the others");
    epsilon_ = norm.epsilon;
    return norm;
  }

  NormWeights to_norm_weights(const MatchedOperator& norm) const {
    return {{.epsilon = norm.epsilon}, model_.hidden_size, norm.weights};
  }

  /// Returns the layer's input.
  Value match_layer(const MatchedOperator& output_norm) {
    const auto [feed_forward_output, attention_block_output] =
        get_ordered_operands(output_norm.input, "Add", is_linear);
    const MatchedOperator down_proj = match_linear(feed_forward_output);
    const MatchedOperator up_proj = match_linear(match_gelu(down_proj.input));
    if (up_proj.input != attention_block_output || feed_forward_output.dims() != hidden_shape_)
      throw_mismatch(output_norm.input, "a residual connection");
    set_shared_setting(intermediate_size_, up_proj.weights.weight.rows, feed_forward_output);

    const MatchedOperator attention_norm = match_norm(attention_block_output);
    auto [attention_projection, input] =
        get_ordered_operands(attention_norm.input, "Add", is_linear);
    const MatchedOperator output_proj = match_linear(attention_projection);
    if (attention_projection.dims() != hidden_shape_)
      throw_mismatch(attention_norm.input, "a residual connection");
    const FusedWeights query_key_value = match_attention(output_proj.input, input);
    model_.layers.push_back(
        {make_bert_layer_config(model_.hidden_size, head_count_, intermediate_size_),
         {{.after_residual = to_norm_weights(attention_norm)},
          query_key_value,
          {output_proj.weights}},
         {{.after_residual = to_norm_weights(output_norm)},
          {up_proj.weights},
          {down_proj.weights}}});
    return input;
  }

  FusedWeights match_attention(const Value& context, const Value& input) {
    const Value head_outputs = strip_view(context);
    const std::vector<Value>& probabilities_and_value = get_operands(head_outputs, "MatMul");
    if (head_outputs.layout.rank() != 4) throw_mismatch(head_outputs, "split into heads");
    const SymExpr head_count = head_outputs.dims()[1];
    const SymExpr head_dim = hidden_shape_[2] / head_count;
    set_shared_setting(head_count_, static_cast<size_t>(head_count.get_constant()), head_outputs);
    const Layout token_major({kBatchSize, kSequenceLength, head_count, head_dim});
    constexpr size_t kHeadMajor[] = {0, 2, 1, 3};
    constexpr size_t kKeyHeadMajor[] = {0, 2, 3, 1};
    if (head_outputs.dims() != token_major.transpose(kHeadMajor).dims() ||
        context.layout != head_outputs.layout.transpose(kHeadMajor).reshape(hidden_shape_)) {
      throw_mismatch(head_outputs, "followed by a concatenation of the heads");
    }
    const auto match_projection = [&](const Value& view, std::span<const size_t> permutation) {
      const Value projection = strip_view(view);
      const MatchedOperator linear = match_linear(projection);
      if (view.layout != token_major.transpose(permutation) || projection.dims() != hidden_shape_ ||
          linear.input != input) {
        throw_mismatch(projection, "a projection of the layer's input, split into heads");
      }
      return linear.weights;
    };
    double scale = 1;
    const Value scores =
        strip_scale(match_softmax(probabilities_and_value[0],
                                  {kBatchSize, head_count, kSequenceLength, kSequenceLength}),
                    scale);
    const std::vector<Value>& query_and_key = get_operands(scores, "MatMul");
    FusedWeights weights = {match_projection(strip_scale(query_and_key[0], scale), kHeadMajor),
                            match_projection(strip_scale(query_and_key[1], scale), kKeyHeadMajor),
                            match_projection(probabilities_and_value[1], kHeadMajor)};
    if (!is_close(scale, 1 / std::sqrt(head_dim.get_constant())))
      throw_mismatch(scores, "scaled by 1 / sqrt(head_dim)");
    return weights;
  }

  /// Returns the scores before the mask and the bias.
  Value match_softmax(Value probabilities, const SymVector& dims) {
    if (get_op_type(probabilities) == "Where") {
      // This NaN guard affects only fully masked rows.
      const std::vector<Value>& guard = probabilities.term->inputs;
      if (get_operands(guard[0], "IsNaN")[0] != guard[2] || guard[1].get_scalar() != 0)
        throw_mismatch(probabilities, "a NaN guard");
      probabilities = guard[2];
    }
    Value scores = get_operands(probabilities, "Softmax")[0];
    bool is_masked = false;
    Tensor bias;
    for (std::string_view op_type;
         (op_type = get_op_type(scores)) == "Add" || op_type == "Where";) {
      const Value adjusted_scores = scores;
      const std::vector<Value>& inputs = adjusted_scores.term->inputs;
      if (op_type == "Where") {
        const bool fills_where_true = inputs[1].get_scalar().has_value();
        const auto [masked_value, unmasked_value] =
            get_mask_values(inputs[0], dims, adjusted_scores);
        if (inputs[fills_where_true ? 1 : 2].get_scalar().value_or(0) > kMaxMaskValue ||
            (masked_value != 0) != fills_where_true || masked_value == unmasked_value) {
          throw_mismatch(adjusted_scores, "a key padding mask");
        }
        scores = inputs[fills_where_true ? 2 : 1];
        is_masked = true;
      } else if (inputs[0].function || inputs[1].function) {
        const auto [masked_value, unmasked_value] =
            get_mask_values(inputs[inputs[0].function ? 0 : 1], dims, adjusted_scores);
        if (!(masked_value <= kMaxMaskValue) || unmasked_value != 0)
          throw_mismatch(adjusted_scores, "a key padding mask");
        scores = inputs[inputs[0].function ? 1 : 0];
        is_masked = true;
      } else {
        const auto [bias_term, unbiased_scores] = get_ordered_operands(
            adjusted_scores, "Add",
            [](const Value& value) { return get_op_type(strip_view(value)) == "Gather"; });
        if (bias.rows > 0) throw_mismatch(adjusted_scores, "the only attention bias");
        bias = match_relative_position_bias(bias_term, dims);
        scores = unbiased_scores;
      }
    }
    if (!is_masked || probabilities.dims() != dims)
      throw_mismatch(probabilities, "applied to masked attention scores");
    set_shared_setting(model_.relative_position_bias, bias, probabilities);
    return scores;
  }

  /// Returns the mask's values for a padding key and for a non-padding key.
  static std::pair<double, double> get_mask_values(const Value& mask, const SymVector& dims,
                                                   const Value& consumer) {
    if (!mask.is(kMask) || mask.layout.broadcast_to(dims) !=
                               Layout(dims, SymVector{kSequenceLength, kZero, kZero, kOne})) {
      throw_mismatch(consumer, "a key padding mask");
    }
    return {mask.function->at(0).get_constant(), mask.function->at(1).get_constant()};
  }

  Tensor match_relative_position_bias(const Value& view, const SymVector& dims) const {
    const Value lookup = strip_view(view);
    const Tensor table = match_weight_matrix(get_operands(lookup, "Gather")[0]);
    const Value& buckets = get_operands(lookup, "Gather")[1];
    const SymExpr head_count = dims[1];
    bool is_match =
        table.rows == RelativePositionBias::kBucketCount &&
        lookup.dims() == SymVector{kSequenceLength, kSequenceLength, head_count} &&
        view.layout.broadcast_to(dims) ==
            Layout(dims, SymVector{kZero, kOne, kSequenceLength * head_count, head_count}) &&
        buckets.is(kOffset) && buckets.layout.rank() == 2;
    const SymVector strides = is_match ? buckets.layout.compute_strides() : SymVector{};
    is_match = is_match && strides[0] == strides[1] * SymExpr{-1};
    for (auto distance = 1 - static_cast<ptrdiff_t>(max_sequence_length_);
         is_match && std::cmp_less(distance, max_sequence_length_); ++distance) {
      is_match = buckets.function->at(strides[1].get_constant() * static_cast<double>(distance)) ==
                 to_expr(RelativePositionBias::get_bucket(distance));
    }
    if (!is_match) throw_mismatch(lookup, "MPNet's relative position bias");
    return table;
  }

  void match_embeddings(const Value& value, size_t depth) {
    if (get_op_type(value) == "Add" && depth < 2) {
      for (const Value& operand : value.term->inputs) match_embeddings(operand, depth + 1);
      return;
    }
    const Tensor table = match_weight_matrix(get_operands(value, "Gather")[0]);
    const Value& indices = get_operands(value, "Gather")[1];
    const Layout token_layout({kBatchSize, kSequenceLength});
    const Layout layout = indices.layout.broadcast_to(token_layout.dims());
    const auto assign_table = [&](Tensor& destination, bool is_valid) {
      if (!is_valid || destination.rows > 0 || table.columns != model_.hidden_size ||
          value.layout.rank() != indices.layout.rank() + 1) {
        throw_mismatch(value, "a token, token type or position embedding lookup");
      }
      destination = table;
    };
    const auto is_iota = [&](double first, size_t count) {
      size_t i = 0;
      while (i < count && indices.function->at(static_cast<double>(i)) ==
                              SymExpr{first + static_cast<double>(i)})
        ++i;
      return i == count;
    };
    if (indices.is(kTokenId) || indices.is(kTypeId)) {
      assign_table(indices.is(kTokenId) ? model_.token_embeddings : model_.token_type_embeddings,
                   layout == token_layout && indices.function->is_identity());
    } else if (indices.is(kNone)) {
      assign_table(model_.token_type_embeddings, indices.get_scalar() == 0);
      model_.reads_type_ids = false;
    } else if (indices.is(kMaskedTokenCount)) {
      const double padding_id = indices.function->padding_id;
      assign_table(model_.position_embeddings, layout == token_layout && padding_id >= 0 &&
                                                   padding_id < static_cast<double>(table.rows) &&
                                                   is_iota(padding_id, max_sequence_length_ + 1));
      model_.padding_id = static_cast<TokenId>(padding_id);
    } else {
      assign_table(model_.position_embeddings,
                   indices.is(kOffset) &&
                       layout == Layout(token_layout.dims(), SymVector{kZero, kOne}) &&
                       is_iota(0, max_sequence_length_));
    }
  }

  size_t max_sequence_length_;
  SymVector hidden_shape_;
  std::optional<float> epsilon_;
  size_t head_count_ = 0;
  size_t intermediate_size_ = 0;
  Transformer model_;
};

Transformer match_transformer(const onnx::Graph& graph, const Signature& signature) {
  check_supported(signature.fixed_batch_size == 0 && signature.fixed_sequence_length == 0,
                  "it has a fixed axis");
  check_supported(signature.precision == Precision::kF32, "its weights are not float32");
  check_supported(!graph.has_functions, "it defines model-local functions");
  const size_t max_sequence_length = signature.position_count.value_or(0);
  check_supported(max_sequence_length > 1 && max_sequence_length <= kMaxPositionCount,
                  "it has no position embedding table with 2 to 2^17 usable rows");
  const Trace trace(graph, signature, max_sequence_length);
  return TransformerMatcher(max_sequence_length).match(trace.output());
}

}  // namespace
}  // namespace recognize

std::variant<Transformer, std::string> recognize_transformer(std::shared_ptr<const GraphFile> file,
                                                             const Signature& signature) {
  try {
    Transformer model = recognize::match_transformer(file->graph, signature);
    model.snapshots = file->snapshots;
    model.storage = std::move(file);
    return model;
  } catch (recognize::UnsupportedGraph& error) {
    return std::move(error.reason);
  }
}

}  // namespace gnomon::encoder
