#include "encoder/onnx/recognize/elementwise.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace gnomon::encoder::recognize {
namespace {

using onnx::ElementType;
using enum Variable;

constexpr double kMaxFunctionTableSize = 1 << 18;

struct ElementwiseOperator {
  size_t arity;
  bool returns_bool;
  /// Null for Where, which `apply_elementwise` handles.
  double (*compute)(double, double);
};

const std::map<std::string_view, ElementwiseOperator>& get_elementwise_operators() {
  static const std::map<std::string_view, ElementwiseOperator> kOperators = {
      {"Add", {2, false, [](double a, double b) { return a + b; }}},
      {"Sub", {2, false, [](double a, double b) { return a - b; }}},
      {"Mul", {2, false, [](double a, double b) { return a * b; }}},
      {"Div", {2, false, [](double a, double b) { return a / b; }}},
      {"Pow", {2, false, [](double a, double b) { return std::pow(a, b); }}},
      {"Min", {2, false, [](double a, double b) { return std::min(a, b); }}},
      {"Max", {2, false, [](double a, double b) { return std::max(a, b); }}},
      {"Neg", {1, false, [](double a, double) { return -a; }}},
      {"Abs", {1, false, [](double a, double) { return std::abs(a); }}},
      {"Log", {1, false, [](double a, double) { return std::log(a); }}},
      {"Sqrt", {1, false, [](double a, double) { return std::sqrt(a); }}},
      {"Erf", {1, false, [](double a, double) { return std::erf(a); }}},
      {"Cast", {1, false, [](double a, double) { return a; }}},
      {"Not", {1, true, [](double a, double) -> double { return a == 0; }}},
      {"IsNaN", {1, true, [](double a, double) -> double { return std::isnan(a); }}},
      {"And", {2, true, [](double a, double b) -> double { return a != 0 && b != 0; }}},
      {"Or", {2, true, [](double a, double b) -> double { return a != 0 || b != 0; }}},
      {"Equal", {2, true, [](double a, double b) -> double { return a == b; }}},
      {"Less", {2, true, [](double a, double b) -> double { return a < b; }}},
      {"Greater", {2, true, [](double a, double b) -> double { return a > b; }}},
      {"LessOrEqual", {2, true, [](double a, double b) -> double { return a <= b; }}},
      {"GreaterOrEqual", {2, true, [](double a, double b) -> double { return a >= b; }}},
      {"Where", {3, false, nullptr}},
  };
  return kOperators;
}

bool is_integer_type(ElementType type) {
  return type == ElementType::kInt64 || type == ElementType::kInt32;
}

double round_to_type(ElementType type, double value) {
  if (type == ElementType::kBool) return value != 0 ? 1 : 0;
  if (type == ElementType::kFloat) return static_cast<float>(value);
  if (type == ElementType::kDouble) return value;
  check_supported(is_integer_type(type), "casts to an unsupported element type");
  const double limit = type == ElementType::kInt32 ? 0x1p31 : 0x1p53;
  check_supported(std::isinf(value) || std::abs(value) < limit, "may overflow its integer type");
  return std::trunc(value);
}

std::optional<SymExpr> apply_elementwise(std::string_view op_type, ElementType type,
                                         std::span<const SymExpr> operands) {
  const SymExpr a = operands.front();
  const SymExpr b = operands.back();
  if (op_type == "Where") return a == kZero ? b : operands[1];
  if (a.is_constant() && b.is_constant())
    return SymExpr{round_to_type(
        type, get_elementwise_operators().at(op_type).compute(a.coefficient, b.coefficient))};
  if (op_type == "Mul" && is_integer_type(type)) return a * b;
  if (op_type == "Div" && is_integer_type(type) && b.divides(a)) return a / b;
  if (op_type == "Cast" && is_integer_type(type)) return a;
  if (op_type == "Abs" && a.coefficient > 0) return a;
  if ((op_type == "Add" || op_type == "Sub") && b == kZero) return a;
  if (op_type == "Equal" && (a == b || a.coefficient * b.coefficient < 0))
    return a == b ? kOne : kZero;
  return std::nullopt;
}

/// Folds index arithmetic that is linear in the axes into strides. Exporters use it to index a
/// flattened attention mask.
std::optional<Value> fold_offsets(std::string_view op_type, std::span<const Value> operands) {
  const auto is_offset = [](const Value& value) {
    return value.is_offset() && is_integer_type(value.function->type);
  };
  if (operands.size() != 2 || !is_offset(operands[0])) return std::nullopt;
  SymVector strides = operands[0].layout.compute_strides();
  if (op_type == "Mul" && operands[1].is(kNone)) {
    for (SymExpr& stride : strides) stride = stride * operands[1].function->at(0);
  } else if ((op_type == "Add" || op_type == "Sub") && is_offset(operands[1])) {
    const SymVector other_strides = operands[1].layout.compute_strides();
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (other_strides[axis] == kZero) continue;
      if (strides[axis] != kZero) return std::nullopt;
      strides[axis] = other_strides[axis] * SymExpr{op_type == "Add" ? 1.0 : -1.0};
    }
  } else {
    return std::nullopt;
  }
  return operands[0].with_layout({operands[0].dims(), strides});
}

/// Folds the two steps of RoBERTa's position ids that introduce a variable: `input_ids ==
/// padding_id`, and `cumsum(mask) * mask`.
std::optional<Value> fold_padding(std::string_view op_type, std::span<const Value> operands) {
  if (op_type == "Equal" && operands[0].is(kTokenId) && operands[1].get_scalar()) {
    return make_value(
        operands[0].layout,
        {kIsPadding, ElementType::kBool, {kZero, kOne}, 0, *operands[1].get_scalar()});
  }
  if (op_type != "Mul" || !operands[0].is(kTokenCount) || !operands[1].is(kIsPadding))
    return std::nullopt;
  TabulatedFunction token_count = *operands[0].function;
  const TabulatedFunction& is_token = *operands[1].function;
  if (!token_count.is_identity() || is_token.table != SymVector{kOne, kZero} ||
      token_count.padding_id != is_token.padding_id || operands[0].layout != operands[1].layout) {
    return std::nullopt;
  }
  token_count.variable = kMaskedTokenCount;
  return make_value(operands[0].layout, token_count);
}

/// Returns the minimum and maximum of the variable of `value`, if they are known.
std::optional<std::pair<double, double>> compute_variable_range(const Value& value,
                                                                size_t max_sequence_length) {
  const TabulatedFunction& function = *value.function;
  if (value.is(kNone)) return std::pair{0, 0};
  if (!value.is(kOffset)) {
    if (function.table.empty()) return std::nullopt;
    return std::pair{0, function.table.size() - 1};
  }
  std::pair<double, double> range;
  const SymVector strides = value.layout.compute_strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const SymExpr extent = value.dims()[axis];
    if (strides[axis] == kZero) continue;
    if (!strides[axis].is_constant() || (!extent.is_constant() && extent != kSequenceLength))
      return std::nullopt;
    const double max_offset =
        strides[axis].coefficient *
        ((extent.is_constant() ? extent.coefficient : static_cast<double>(max_sequence_length)) -
         1);
    (max_offset < 0 ? range.first : range.second) += max_offset;
  }
  return range;
}

}  // namespace

bool is_elementwise(std::string_view op_type) {
  return get_elementwise_operators().contains(op_type);
}

std::optional<Value> fold_elementwise(const onnx::Node& node, std::span<const Value> inputs,
                                      const SymVector& dims, size_t max_sequence_length) {
  const ElementwiseOperator& definition = get_elementwise_operators().at(node.op_type);
  check_supported(inputs.size() == definition.arity, "has an unexpected input count");
  if (std::ranges::any_of(inputs, &Value::term)) return std::nullopt;
  std::vector<Value> operands;
  for (const Value& input : inputs)
    operands.push_back(input.with_layout(input.layout.broadcast_to(dims)));
  const ElementType type =
      node.op_type == "Cast"    ? static_cast<ElementType>(node.integer_or("to", 0))
      : definition.returns_bool ? ElementType::kBool
                                : operands[node.op_type == "Where" ? 1 : 0].function->type;
  if (node.op_type == "Cast" && is_integer_type(type) && operands[0].function->table.empty())
    return operands[0];
  if (auto folded = fold_offsets(node.op_type, operands)) return folded;
  if (auto folded = fold_padding(node.op_type, operands)) return folded;

  const auto is_variable = [](const Value& value) { return !value.is(kNone); };
  const auto first_variable = std::ranges::find_if(operands, is_variable);
  const Value& reference = first_variable == operands.end() ? operands[0] : *first_variable;
  const auto range = compute_variable_range(reference, max_sequence_length);
  const auto has_same_variable = [&](const Value& value) {
    return !is_variable(value) ||
           (value.is(reference.function->variable) && value.layout == reference.layout &&
            value.function->padding_id == reference.function->padding_id);
  };
  if (!range || !(range->second - range->first < kMaxFunctionTableSize) ||
      !std::ranges::all_of(operands, has_same_variable))
    return std::nullopt;
  TabulatedFunction result{
      reference.function->variable, type, {}, range->first, reference.function->padding_id};
  SymVector arguments(operands.size());
  for (int step = 0; step <= range->second - range->first; ++step) {
    for (size_t i = 0; i < operands.size(); ++i)
      arguments[i] = operands[i].function->at(range->first + step);
    const auto element = apply_elementwise(node.op_type, type, arguments);
    if (!element) return std::nullopt;
    result.table.push_back(*element);
  }
  return make_value(reference.layout, std::move(result));
}

}  // namespace gnomon::encoder::recognize
