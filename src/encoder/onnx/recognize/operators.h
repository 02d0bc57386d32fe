#pragma once

#include <optional>
#include <variant>

#include "encoder/onnx/recognize/value.h"

namespace gnomon::encoder::recognize {

/// A node and its evaluated inputs.
struct NodeContext {
  const onnx::Node& node;
  std::span<const Value> inputs;
  int64_t opset;
  size_t max_sequence_length;
};

/// Returns the node's value, or only its output shape if it remains an unevaluated Term.
std::variant<Value, SymVector> evaluate_operator(const NodeContext& context);

}  // namespace gnomon::encoder::recognize
