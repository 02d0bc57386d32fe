#pragma once

#include <optional>
#include <span>

#include "encoder/onnx/recognize/value.h"

namespace gnomon::encoder::recognize {

bool is_elementwise(std::string_view op_type);

/// Evaluates an elementwise node with output shape `dims`, for up to `max_sequence_length` tokens.
/// Returns nullopt unless the result is a function of one variable.
std::optional<Value> fold_elementwise(const onnx::Node& node, std::span<const Value> inputs,
                                      const SymVector& dims, size_t max_sequence_length);

}  // namespace gnomon::encoder::recognize
