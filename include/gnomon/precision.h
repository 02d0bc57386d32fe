#pragma once

#include <string_view>

#include "gnomon/export.h"

namespace gnomon {

/// The operand type of the encoder's GEMMs. On a CPU, the residual stream, softmax and
/// normalization are always float32.
enum class Precision {
  kAuto,  ///< The fastest type whose vectors have cosine similarity >= 0.9999 to float32's.
  kF32,
  kBF16,   ///< Requires AVX512-BF16, AMX or a GPU.
  kF16,    ///< GPU only.
  kInt16,  ///< CPU only, with per-token scales. More accurate than bf16, and fast on any x86 CPU.
  kInt8,   ///< CPU only, with per-token scales. Mean cosine similarity to float32 is >= 0.995.
  kFp8,    ///< Hopper GPUs only, with per-token scales. It has the same limit as kInt8.
};

constexpr bool requires_gpu(Precision precision) {
  return precision == Precision::kF16 || precision == Precision::kFp8;
}

/// Parses "auto", "f32", "bf16", "f16", "int16", "int8" or "fp8", or throws InvalidArgument.
GNOMON_API Precision parse_precision(std::string_view name);
GNOMON_API std::string_view name_of(Precision precision);

}  // namespace gnomon
