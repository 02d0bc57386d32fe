#pragma once

#include "gnomon/precision.h"

namespace gnomon {

enum class GemmKernel {
  kUnsupported,
  /// Compiled only for CPUs other than x86, as the oneDNN kernels are only for x86.
  kSimdF32,
  kOneDnnF32,
  kOneDnnBf16,
  /// Saturates on a CPU without CpuFeatures::has_int8_dot_product.
  kOneDnnInt8,
  kInt16,
  /// The same integers as kInt16 with half of the multiplications.
  kInt16Winograd,
  /// For search; see int8_quantization.h.
  kInt8Acc16,
  /// For linear layers; see modular_acc16.h.
  kInt8ModularAcc16,
  /// On x86, requires CpuFeatures::has_avx512_vnni.
  kInt8Acc32,
  kAmxBf16,
  kAmxInt8,
  /// The same integers as kInt16, from the four products of the high and low bytes.
  kAmxInt16,
};

/// The input type of the two GEMMs of attention.
enum class AttentionKernel {
  kF32,
  kInt16,
  kAmxBf16,
  /// Adds correction terms for the rounding of queries and keys.
  kAmxCompensatedBf16,
};

/// The fastest kernels for one class of CPU. Highway then selects the vector width of each.
struct KernelSet {
  Precision default_precision;
  GemmKernel bf16_gemm;
  GemmKernel int16_gemm;
  GemmKernel int8_gemm;
  AttentionKernel int16_attention;
  AttentionKernel bf16_attention;
  AttentionKernel int8_attention;
  /// For the int8 scan of an index by a batch of queries.
  GemmKernel search_gemm;

  GemmKernel get_gemm(Precision precision) const;
  AttentionKernel get_attention(Precision precision) const;
};

const KernelSet& get_kernels();

/// Resolves kAuto, and rejects a precision that this CPU does not support.
Precision resolve_cpu_precision(Precision requested);

}  // namespace gnomon
