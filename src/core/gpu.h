#pragma once

#include <optional>
#include <span>
#include <string>

#include "gnomon/device_matrix.h"

/// GPU functions for code that does not include the CUDA headers.
namespace gnomon {

/// Returns nullopt if GPU `ordinal` is usable. The first call loads the driver.
std::optional<std::string> get_gpu_unavailable_reason(int ordinal);

DeviceMatrix allocate_on_gpu(size_t row_count, size_t column_count, int ordinal);
void copy_to_gpu(std::span<const float> values, const DeviceMatrix& matrix, size_t first_row);

}  // namespace gnomon
