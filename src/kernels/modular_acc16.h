#pragma once

#include <cstddef>
#include <cstdint>

/// The operands of GemmKernel::kInt8ModularAcc16: int8 GEMM without VNNI, at almost the full int8
/// range of both.
///
/// A is signed. B is unsigned, as signed codes plus kZeroPoint. An int16 accumulator starts at
/// -kZeroPoint times the sum of its codes of A, and adds modulo 2^16, so it ends at the dot product
/// of the signed codes if that fits int16. Bounds on the L2 norms of both operands' codes guarantee
/// that by Cauchy-Schwarz, which is far tighter than the bound of `quantize_for_acc16`.
namespace gnomon::modular_acc16 {

inline constexpr size_t kBlockStepCount = 8;
inline constexpr size_t kBlockSize = 4 * kBlockStepCount;
inline constexpr int kZeroPoint = 128;

/// A row of A is an array of these. `codes[i]` belongs to accumulator `i / 2 % 2`.
struct Block {
  int16_t initial_sums[2];
  int8_t codes[kBlockSize];
};

/// The limits on the L2 norm of the 16 values of one accumulator, before rounding adds up to 2.
inline constexpr float kMaxNormA = 155;
inline constexpr float kMaxNormB = 206;
static_assert((kMaxNormA + 2) * (kMaxNormB + 2) <= INT16_MAX);
/// The limit on a value of either operand. It also applies to the sum of an adjacent pair in A,
/// since the multiply instruction saturates. Rounding adds up to 1 to that, and 255 * 128 fits.
inline constexpr float kMaxCode = 127;

}  // namespace gnomon::modular_acc16
