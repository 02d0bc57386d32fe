#include "kernels/dispatch.h"

#include <algorithm>

#include "core/errors.h"
#include "kernels/cpu_features.h"

namespace gnomon {
namespace {

struct DispatchEntry {
  bool (*matches)(const CpuFeatures& cpu);
  KernelSet kernels;
};

using enum GemmKernel;
using Attention = AttentionKernel;

// The first matching entry applies. x86 multiplies twice as many int16 as float32 values in an
// instruction, so int16 is its default. NEON does not.
constexpr DispatchEntry kDispatchTable[] = {
    // default_precision, bf16_gemm, int16_gemm, int8_gemm,
    // int16_attention, bf16_attention, int8_attention, search_gemm
    {[](const CpuFeatures& cpu) { return !cpu.is_x86; },
     {Precision::kF32, kUnsupported, kInt16, kInt8Acc32,  //
      Attention::kF32, Attention::kF32, Attention::kF32, kInt8Acc32}},
    {[](const CpuFeatures& cpu) { return cpu.has_amx; },
     {Precision::kBF16, kAmxBf16, kAmxInt16, kAmxInt8,  //
      Attention::kInt16, Attention::kAmxCompensatedBf16, Attention::kAmxBf16, kAmxInt8}},
    // Zen 4 and later add on other ports than they multiply on, and our int8 GEMM beats oneDNN's.
    {[](const CpuFeatures& cpu) { return cpu.has_avx512_vnni && cpu.is_amd; },
     {Precision::kInt16, kOneDnnBf16, kInt16Winograd, kInt8Acc32,  //
      Attention::kInt16, Attention::kInt16, Attention::kInt16, kInt8Acc32}},
    {[](const CpuFeatures& cpu) { return cpu.has_avx512_vnni; },
     {Precision::kInt16, kOneDnnBf16, kInt16, kOneDnnInt8,  //
      Attention::kInt16, Attention::kInt16, Attention::kInt16, kInt8Acc32}},
    // Highway has no target for VNNI on Cascade Lake or Alder Lake, but oneDNN does.
    {[](const CpuFeatures& cpu) { return cpu.has_int8_dot_product; },
     {Precision::kInt16, kOneDnnBf16, kInt16, kOneDnnInt8,  //
      Attention::kInt16, Attention::kInt16, Attention::kInt16, kInt8Acc16}},
    {[](const CpuFeatures& /*cpu*/) { return true; },
     {Precision::kInt16, kUnsupported, kInt16, kInt8ModularAcc16,  //
      Attention::kInt16, Attention::kInt16, Attention::kInt16, kInt8Acc16}},
};

}  // namespace

GemmKernel KernelSet::get_gemm(Precision precision) const {
  switch (precision) {
    case Precision::kF32:
      return get_cpu_features().is_x86 ? kOneDnnF32 : kSimdF32;
    case Precision::kBF16:
      return get_cpu_features().has_avx512_bf16 ? bf16_gemm : kUnsupported;
    case Precision::kInt16:
      return int16_gemm;
    case Precision::kInt8:
      return int8_gemm;
    default:
      return kUnsupported;
  }
}

AttentionKernel KernelSet::get_attention(Precision precision) const {
  if (precision == Precision::kF32) return AttentionKernel::kF32;
  if (precision == Precision::kInt8) return int8_attention;
  return precision == Precision::kInt16 ? int16_attention : bf16_attention;
}

const KernelSet& get_kernels() {
  const CpuFeatures& cpu = get_cpu_features();
  return std::ranges::find_if(kDispatchTable,
                              [&](const DispatchEntry& entry) { return entry.matches(cpu); })
      ->kernels;
}

Precision resolve_cpu_precision(Precision requested) {
  if (requested == Precision::kAuto) return get_kernels().default_precision;
  if (get_kernels().get_gemm(requested) != kUnsupported) return requested;
  throw_error<InvalidArgument>(
      "precision {} needs {}; use auto, f32, int16 or int8", name_of(requested),
      requested == Precision::kBF16 ? "AVX512-BF16 or AMX, which this CPU lacks" : "a GPU");
}

}  // namespace gnomon
