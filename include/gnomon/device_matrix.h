#pragma once

#include <cstddef>
#include <memory>

namespace gnomon {

/// A non-owning, strided view of a [rows, columns] matrix in GPU memory. Writes to `data` must be
/// complete, or ordered before subsequent work on CUDA's legacy default stream.
struct DeviceMatrixView {
  enum class Type { kF32, kF16, kBF16, kF64 };

  const void* data = nullptr;
  size_t rows = 0;
  size_t columns = 0;
  /// The CUDA device index.
  int ordinal = 0;
  Type type = Type::kF32;
  /// Strides in elements: element (i, j) is at `i * row_step + j * column_step`.
  ptrdiff_t row_step = static_cast<ptrdiff_t>(columns);
  ptrdiff_t column_step = 1;
};

/// A float32 matrix in GPU memory: [rows, columns], row-major. Copies share ownership of `values`.
struct DeviceMatrix {
  std::shared_ptr<float> values;
  size_t rows = 0;
  size_t columns = 0;
  /// The CUDA device index.
  int ordinal = 0;

  operator DeviceMatrixView() const { return {values.get(), rows, columns, ordinal}; }
};

}  // namespace gnomon
