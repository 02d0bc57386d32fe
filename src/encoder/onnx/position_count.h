#pragma once

#include <cstddef>
#include <optional>

#include "formats/onnx.h"

namespace gnomon::encoder {

/// Returns the number of usable rows in the position embedding table of `graph`. Returns nullopt
/// unless it has exactly one such table, with an offset that can be inferred.
std::optional<size_t> infer_position_count(const onnx::Graph& graph);

}  // namespace gnomon::encoder
