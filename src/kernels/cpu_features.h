#pragma once

namespace gnomon {

/// What the CPU supports, limited by GNOMON_MAX_CPU_ISA and by Highway's current target.
struct CpuFeatures {
  bool is_x86;
  bool is_amd;
  /// int8 dot products with int32 accumulation, at any vector width.
  bool has_int8_dot_product;
  bool has_avx512_vnni;
  bool has_avx512_bf16;
  /// True only if Linux has also granted this process the tile registers.
  bool has_amx;
};

/// Throws InvalidArgument if GNOMON_MAX_CPU_ISA has an invalid value.
const CpuFeatures& get_cpu_features();

}  // namespace gnomon
