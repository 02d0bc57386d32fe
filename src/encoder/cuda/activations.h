#pragma once

#include <cstddef>
#include <cstdint>

#include "core/arithmetic.h"
#include "core/cuda/runtime.h"
#include "formats/tensor.h"
#include "gnomon/precision.h"

/// Each `launch_` function of this namespace only enqueues work on its stream. Values that differ
/// between micro-batches of equal `row_count` are read from device memory, so that a captured CUDA
/// graph can be replayed.
namespace gnomon::encoder::gpu {

/// Rows are zero-padded to a multiple of this many columns, so that no GEMM has a partial tile.
inline constexpr int kColumnMultiple = 128;
constexpr int pad_column_count(size_t size) {
  return static_cast<int>(round_up(size, kColumnMultiple));
}

/// The element type. Under kFp8, it applies to everything but the operands of most GEMMs.
constexpr DataType get_data_type(Precision precision) {
  return precision == Precision::kF32    ? DataType::kF32
         : precision == Precision::kBF16 ? DataType::kBF16
                                         : DataType::kF16;
}
constexpr size_t get_element_bytes(Precision precision) {
  return get_element_size(get_data_type(precision));
}

/// A row-major matrix in device memory, with the element type of the precision.
struct Rows {
  void* values = nullptr;
  /// In elements.
  int stride = 0;
};

/// A row-major e4m3 matrix in device memory. Each row has one scale per kColumnMultiple columns, so
/// that the kernel that computes a tile can also quantize it.
struct QuantizedRows {
  /// The rows of two GEMM tiles, whose scales are loaded without a bounds check.
  static constexpr int kScaleRowMultiple = 256;

  uint8_t* values = nullptr;
  int stride = 0;
  /// [stride / kColumnMultiple, scale_stride] powers of two, which multiply `values`.
  float* scales = nullptr;
  int scale_stride = 0;
};

struct LaunchContext {
  /// Rounding to fp8 amplifies any difference between kernels to the size of its own error. Results
  /// are independent of the batch only if every `row_count` selects the same kernels.
  bool always_uses_bulk_kernels() const { return precision == Precision::kFp8; }

  Precision precision;
  int row_count;
  const cuda::DeviceProperties& properties;
  cudaStream_t stream;
};

struct Token {
  static constexpr int kPositionBits = 20;

  int32_t id;
  int32_t type_id;
  /// The position in the low kPositionBits, and above them the index of a RoPE frequency table.
  uint32_t position_and_table;
};

}  // namespace gnomon::encoder::gpu
