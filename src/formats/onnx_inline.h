#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace gnomon::onnx {

/// The content of each external data file, keyed by its location in the model.
using DataFiles = std::map<std::string_view, std::string_view>;

/// Returns a copy of `model` with the external data of every tensor inlined, except for the
/// initializers of the main graph. Returns nullopt if no tensor changes. `model` must have passed
/// `read_graph`, which limits its nesting depth. `name` prefixes every error message.
std::optional<std::string> inline_nested_tensors(std::string_view model, const DataFiles& files,
                                                 std::string_view name);

}  // namespace gnomon::onnx
