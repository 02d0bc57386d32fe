#pragma once

#include <optional>

#include "arrow_column.h"

namespace gnomon::python {

/// Returns a list, large_list or fixed_size_list column of numbers as a float32 NumPy array of
/// shape [row_count, dimension]. One chunk of float32 is not copied. Returns nullopt for any other
/// type. Throws TypeError for a null, and InvalidArgument if the rows differ in length.
std::optional<nanobind::object> read_arrow_vectors(const std::shared_ptr<const ArrowColumn>& column,
                                                   const char* name);

}  // namespace gnomon::python
