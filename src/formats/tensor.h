#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace gnomon {

class FileSnapshot;

enum class DataType { kF32, kF16, kBF16, kF64, kInt8 };

constexpr size_t get_element_size(DataType type) {
  constexpr size_t kSizes[] = {4, 2, 2, 8, 1};
  return kSizes[static_cast<size_t>(type)];
}

/// Converts `output.size()` little-endian values, at any alignment, to float32.
void convert_to_f32(const char* input, DataType type, std::span<float> output);

/// A non-owning view of a weight matrix in its stored data type: [rows, columns], row-major. A
/// vector has `rows` = 1.
struct Tensor {
  const char* data = nullptr;
  DataType type = DataType::kF32;
  size_t rows = 0;
  size_t columns = 0;
  /// Whether the layout is column-major, which is supported only for float32.
  bool is_transposed = false;
  /// Set for a large embedding table whose rows are loaded on demand. Use `read_row`, not `data`.
  const FileSnapshot* lazy_source = nullptr;

  std::string_view get_bytes() const { return {data, rows * columns * get_element_size(type)}; }
  /// Converts one row to float32. `output`: [columns].
  void read_row(size_t row, float* output) const;
  bool operator==(const Tensor&) const = default;
};

bool all_finite(std::span<const float> values);

}  // namespace gnomon
