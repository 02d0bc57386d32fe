#pragma once

#include <cstddef>
#include <span>

/// Symmetric int8 quantization of a GEMM's signed operand.
///
/// Without VNNI, x86 multiplies bytes only into saturating int16 pair sums, and widening each to
/// int32 doubles the cost. If the signed operand is scaled so that no sum can exceed int16, a lane
/// can accumulate kAcc16StepCount steps before it is widened, and nothing saturates.
namespace gnomon {

inline constexpr size_t kAcc16StepCount = 4;
/// A step has four values: two for each int16 accumulator of a 32-bit lane.
inline constexpr size_t kAcc16GroupSize = 4 * kAcc16StepCount;

/// Replaces `values` with integers in the int8 range, and returns the dequantization scale.
float quantize_for_acc32(std::span<float> values);
/// The same for int16 accumulation. `values.size()` must be a multiple of kAcc16GroupSize.
float quantize_for_acc16(std::span<float> values);

}  // namespace gnomon
