#pragma once

#include <cstddef>
#include <cstdint>

#include "search/quantization/quantization_params.h"

namespace gnomon::search {

/// Quantizes `vector - centroid` to int8. All three arrays are [dimension].
QuantizationParams quantize_residual(const float* vector, const float* centroid, size_t dimension,
                                     int8_t* codes);

}  // namespace gnomon::search
