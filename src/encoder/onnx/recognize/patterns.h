#pragma once

#include <utility>
#include <vector>

#include "encoder/onnx/recognize/value.h"
#include "encoder/transformer.h"

/// Matchers for the subgraphs that exporters emit for each layer component. A `match_` function
/// takes the output of the subgraph, returns its inputs, and throws UnsupportedGraph for any other
/// pattern.
namespace gnomon::encoder::recognize {

[[noreturn]] void throw_mismatch(const Value& value, std::string_view expected);

/// Returns the op_type that produced `value`, or "" for a function, weights, or a view with a
/// changed layout.
std::string_view get_op_type(const Value& value);
const std::vector<Value>& get_operands(const Value& value, std::string_view op_type);
/// Returns both operands of a commutative operator. The first satisfies `predicate`.
std::pair<Value, Value> get_ordered_operands(const Value& value, std::string_view op_type,
                                             bool (*predicate)(const Value&));
/// Returns the term of `value` in its original layout.
Value strip_view(const Value& value);
/// Strips Mul and Div by scalar constants from `value`, and multiplies `scale` by their net factor.
Value strip_scale(Value value, double& scale);
bool is_close(double actual, double expected);

/// Matches a weight matrix, row-major or transposed. A vector becomes a single row.
Tensor match_weight_matrix(const Value& value);

struct MatchedOperator {
  Value input;
  WeightAndBias weights;
  float epsilon = 0;
};
bool is_linear(const Value& value);
MatchedOperator match_linear(const Value& value);
MatchedOperator match_layer_norm(const Value& value);
Value match_gelu(const Value& value);

}  // namespace gnomon::encoder::recognize
