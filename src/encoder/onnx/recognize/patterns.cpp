#include "encoder/onnx/recognize/patterns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "encoder/onnx/recognize/trace.h"

namespace gnomon::encoder::recognize {
namespace {

bool is_weights(const Value& value) {
  return value.term != nullptr && value.term->weights != nullptr;
}
bool is_scalar(const Value& value) {
  return value.get_scalar() && compute_product(value.dims()) == kOne;
}

Tensor match_weight_vector(const Value& value, const Value& operand) {
  if (value.dims() != SymVector{operand.dims().back()}) throw_mismatch(value, "a weight vector");
  return match_weight_matrix(value);
}

}  // namespace

void throw_mismatch(const Value& value, std::string_view expected) {
  const bool has_node = value.term != nullptr && value.term->node != nullptr;
  throw UnsupportedGraph{fmt::format(
      "{} is not {}", has_node ? describe_node(*value.term->node) : "one of its values", expected)};
}

std::string_view get_op_type(const Value& value) {
  const Term* term = value.term;
  return term != nullptr && term->node != nullptr && value.layout == Layout(term->dims)
             ? term->node->op_type
             : "";
}

const std::vector<Value>& get_operands(const Value& value, std::string_view op_type) {
  if (get_op_type(value) != op_type) throw_mismatch(value, fmt::format("the expected {}", op_type));
  return value.term->inputs;
}

std::pair<Value, Value> get_ordered_operands(const Value& value, std::string_view op_type,
                                             bool (*predicate)(const Value&)) {
  const std::vector<Value>& inputs = get_operands(value, op_type);
  if (predicate(inputs[0])) return {inputs[0], inputs[1]};
  if (!predicate(inputs[1])) throw_mismatch(value, "applied to the expected operands");
  return {inputs[1], inputs[0]};
}

Value strip_view(const Value& value) {
  if (value.term == nullptr) throw_mismatch(value, "computed from the hidden states");
  return value.with_layout(Layout(value.term->dims));
}

Value strip_scale(Value value, double& scale) {
  for (std::string_view op_type; (op_type = get_op_type(value)) == "Mul" || op_type == "Div";) {
    const std::vector<Value>& inputs = value.term->inputs;
    const size_t scalar_index = op_type == "Mul" && is_scalar(inputs[0]) ? 0 : 1;
    if (!is_scalar(inputs[scalar_index]) || inputs[1 - scalar_index].dims() != value.dims()) break;
    scale *= std::pow(inputs[scalar_index].get_scalar().value_or(0), op_type == "Mul" ? 1 : -1);
    value = inputs[1 - scalar_index];
  }
  return value;
}

bool is_close(double actual, double expected) { return std::abs(actual / expected - 1) < 3e-7; }

Tensor match_weight_matrix(const Value& value) {
  const SymVector& dims = value.dims();
  if (!is_weights(value) || dims.empty() || dims.size() > 2)
    throw_mismatch(value, "a weight matrix");
  const bool is_transposed = !value.layout.is_contiguous();
  if (is_transposed &&
      (dims.size() != 2 || value.layout != Layout(dims, SymVector{kOne, dims[0]}))) {
    throw_mismatch(value, "a weight matrix");
  }
  if (compute_product(dims) != compute_product(value.term->dims))
    throw_mismatch(value, "a complete weight matrix");
  return {value.term->weights->raw_data.data(), DataType::kF32,
          dims.size() == 2 ? static_cast<size_t>(dims[0].get_constant()) : 1,
          static_cast<size_t>(dims.back().get_constant()), is_transposed};
}

bool is_linear(const Value& value) {
  return get_op_type(value) == "Add" &&
         std::ranges::count(value.term->inputs, "MatMul", get_op_type) > 0;
}

MatchedOperator match_linear(const Value& value) {
  const auto [bias, matmul] = get_ordered_operands(value, "Add", is_weights);
  const std::vector<Value>& factors = get_operands(matmul, "MatMul");
  if (factors[1].layout.rank() != 2) throw_mismatch(matmul, "a MatMul with a weight matrix");
  constexpr size_t kTranspose[] = {1, 0};
  return {factors[0],
          {match_weight_matrix(factors[1].with_layout(factors[1].layout.transpose(kTranspose))),
           match_weight_vector(bias, matmul)}};
}

MatchedOperator match_layer_norm(const Value& value) {
  if (get_op_type(value) == "LayerNormalization" && value.term->inputs.size() == 3) {
    const auto& [dims, node, inputs, weights] = *value.term;
    if (node->integer_or("stash_type", 1) != 1) throw_mismatch(value, "computed in float32");
    const float epsilon =
        node->attributes.contains("epsilon") ? (*node)["epsilon"].float_value : 1e-5F;
    return {inputs[0],
            {match_weight_vector(inputs[1], value), match_weight_vector(inputs[2], value)},
            epsilon};
  }
  if (get_op_type(value) != "Add") throw_mismatch(value, "a LayerNorm");
  const auto [bias, scaled] = get_ordered_operands(value, "Add", is_weights);
  const auto [weight, normalized] = get_ordered_operands(scaled, "Mul", is_weights);
  const Value& centered = get_operands(normalized, "Div")[0];
  const auto [epsilon, variance] = get_ordered_operands(
      get_operands(get_operands(normalized, "Div")[1], "Sqrt")[0], "Add", is_scalar);
  const std::vector<Value>& square = get_operands(get_operands(variance, "ReduceMean")[0], "Pow");
  const std::vector<Value>& difference = get_operands(centered, "Sub");
  if (square[0] != centered || square[1].get_scalar() != 2 ||
      get_operands(difference[1], "ReduceMean")[0] != difference[0] ||
      centered.dims() != value.dims()) {
    throw_mismatch(normalized, "part of a LayerNorm");
  }
  return {difference[0],
          {match_weight_vector(weight, value), match_weight_vector(bias, value)},
          static_cast<float>(epsilon.get_scalar().value_or(0))};
}

Value match_gelu(const Value& value) {
  if (get_op_type(value) == "Gelu") {
    const std::string_view approximation = (*value.term->node)["approximate"].string_value;
    if (!approximation.empty() && approximation != "none") throw_mismatch(value, "the exact GELU");
    return value.term->inputs[0];
  }
  // x / 2 * (1 + erf(x / sqrt(2))), where the 0.5 may be applied to any factor.
  double output_scale = 1;
  double erf_input_scale = 1;
  const std::vector<Value> factors = get_operands(strip_scale(value, output_scale), "Mul");
  Value x = strip_scale(factors[0], output_scale);
  Value cdf = strip_scale(factors[1], output_scale);
  if (is_linear(cdf)) std::swap(x, cdf);
  const auto [one, erf_value] = get_ordered_operands(cdf, "Add", is_scalar);
  if (strip_scale(get_operands(erf_value, "Erf")[0], erf_input_scale) != x ||
      one.get_scalar() != 1 || output_scale != 0.5 ||
      !is_close(erf_input_scale, 1 / std::numbers::sqrt2) || x.dims() != value.dims()) {
    throw_mismatch(value, "the exact GELU");
  }
  return x;
}

}  // namespace gnomon::encoder::recognize
