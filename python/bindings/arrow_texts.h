#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "arrow_column.h"

namespace gnomon::python {

/// Returns views into the buffers of a string or binary column, in any layout and optionally
/// dictionary-encoded. Returns nullopt for any other type. Throws TypeError for a null.
std::optional<std::vector<std::string_view>> read_arrow_texts(const ArrowColumn& column,
                                                              const char* name);

}  // namespace gnomon::python
