#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/dispatch.h"

namespace gnomon {

/// The operands of C = A * B for one block of rows and one panel of a PackedMatrix.
///
/// The int16 kernels and kInt8ModularAcc16 write a_scales * b_scales * (A * B) + bias, and kSimdF32
/// and kAmxBf16 write A * B + bias. The other int8 kernels take unsigned A and signed B, and also
/// add a_offsets * b_sums.
struct PanelGemmParams {
  /// [row_count, step_count]. AMX reads rows up to a multiple of amx::kBlockSize.
  const int32_t* a;
  size_t a_stride;
  /// [row_count]
  const float* a_scales;
  const float* a_offsets;
  /// [row_count]: the dot product of the two halves of each row, for kInt16Winograd.
  const int32_t* a_corrections;
  /// [micro-panel, step_count, PackedMatrix::kMicroPanelWidth]
  const int32_t* b;
  /// These four are [column_count]. AMX reads up to a multiple of amx::kBlockSize.
  const float* b_scales;
  const float* b_sums;
  const int32_t* b_corrections;
  const float* bias;
  size_t row_count;
  size_t step_count;
  /// A multiple of PackedMatrix::kMicroPanelWidth.
  size_t column_count;
  /// [row_count, column_count]. AMX writes both up to a multiple of amx::kBlockSize.
  float* c;
  size_t c_stride;
};

/// `kernel` is kInt16, kInt8Acc16, or one that `get_kernels()` selects other than oneDNN's and
/// AMX's. With CpuFeatures::has_avx512_vnni, kInt16Winograd and kInt8Acc32 are always available,
/// and on any other x86, kInt8ModularAcc16.
void run_simd_gemm(GemmKernel kernel, const PanelGemmParams& params);
/// `kernel` is kAmxBf16, kAmxInt8 or kAmxInt16. `step_count` must be a multiple of amx::kTileSize.
///
/// For kAmxInt16, each value is 256 * high + low, in two signed bytes. A row of A has its low bytes
/// at `a_stride / 2`. In B, each micro-panel of high bytes is followed by that of the low bytes.
void run_amx_gemm(GemmKernel kernel, const PanelGemmParams& params);

}  // namespace gnomon
