#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

namespace gnomon::cuda {

/// Describes 16-bit elements with extents (x, y, z) to Hopper's TMA. Axes y and z both have a
/// stride of `row_stride` elements. A box is `box_row_count` rows of 32 or 64 columns, swizzled.
CUtensorMap make_tensor_map(const void* base, std::array<cuuint64_t, 3> extents,
                            uint64_t row_stride, uint32_t box_column_count, uint32_t box_row_count);

}  // namespace gnomon::cuda
