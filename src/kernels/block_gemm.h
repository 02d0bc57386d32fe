#pragma once

#include <cstddef>
#include <cstdint>

namespace gnomon {

/// The operands of C = A * B for one block of C. A step is the 32 bits of K that a lane multiplies
/// at once: one float32, two 16-bit values or four bytes. Strides count 32-bit elements.
struct BlockGemmParams {
  /// [row, step]
  const int32_t* a;
  size_t a_stride;
  /// [micro-panel, step, column]
  const int32_t* b;
  /// On AMX, at least amx::kTileSize.
  size_t step_count;
  /// [row, column]
  int32_t* c;
  size_t c_stride;
  /// [column]: the initial value of the accumulators, on AMX only. Null means zero.
  const int32_t* bias = nullptr;
  /// The distance between the micro-panels of `b`, in steps.
  size_t b_stride = step_count;
};

}  // namespace gnomon
