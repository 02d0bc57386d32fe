#include "kernels/cpu_features.h"

#ifdef __x86_64__
#include <oneapi/dnnl/dnnl.h>
#endif
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <exception>

#include "core/enum_names.h"
#include "gnomon/device.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu_features.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace gnomon {

CpuFeatures detect_cpu_features(int64_t highway_target);

namespace HWY_NAMESPACE {
namespace {

const CpuFeatures& get_target_features() {
  static const CpuFeatures features = detect_cpu_features(HWY_TARGET);
  return features;
}

int64_t get_target() { return HWY_TARGET; }

}  // namespace
}  // namespace HWY_NAMESPACE
}  // namespace gnomon

#if HWY_ONCE
namespace gnomon {
namespace {

struct IsaLimit {
  /// The best Highway target allowed. Better targets have lower bits.
  int64_t highway_target;
#if HWY_ARCH_X86
  dnnl_cpu_isa_t onednn_isa;
#endif
};

constexpr const char* kIsaLimitVariable = "GNOMON_MAX_CPU_ISA";
#if HWY_ARCH_X86
constexpr EnumNames<IsaLimit, 5> kIsaLimits = {
    {{"sse2", {HWY_SSE2, dnnl_cpu_isa_sse41}},
     {"avx2", {HWY_AVX2, dnnl_cpu_isa_avx2}},
     {"avx512", {HWY_AVX3, dnnl_cpu_isa_avx512_core}},
     {"avx512_vnni", {HWY_AVX3_DL, dnnl_cpu_isa_avx512_core_bf16}},
     {"amx", {HWY_AVX3_DL, dnnl_cpu_isa_avx512_core_amx}}}};
#else
constexpr EnumNames<IsaLimit, 2> kIsaLimits = {
    {{"neon", {HWY_NEON_WITHOUT_AES}}, {"neon_dotprod", {HWY_NEON}}}};
#endif

/// Disables the Highway targets in `targets`, and those whose kernels this CPU cannot run.
void disable_targets(int64_t targets) {
#if HWY_ARCH_ARM_A64
  // Highway's HWY_NEON requires only AES, but `multiply_accumulate_int8` also uses dot products.
  static_assert((HWY_TARGETS & HWY_NEON_WITHOUT_AES) != 0);
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) targets |= HWY_NEON;
#endif
  if (targets != 0) hwy::DisableTargets(targets);
}

std::exception_ptr apply_isa_limit() noexcept try {
  disable_targets(0);
  const char* name = std::getenv(kIsaLimitVariable);
  if (name == nullptr || *name == '\0') return nullptr;
  const IsaLimit limit = parse_enum(kIsaLimits, kIsaLimitVariable, name);
  if ((hwy::SupportedTargets() & limit.highway_target & ~HWY_TARGETS) != 0) {
    throw_error<InvalidArgument>("{} is {:?}, but this GNOMON_NATIVE build has no such kernels",
                                 kIsaLimitVariable, std::string_view(name));
  }
  disable_targets(limit.highway_target - 1);
#if HWY_ARCH_X86
  dnnl_set_max_cpu_isa(limit.onednn_isa);
#endif
  return nullptr;
} catch (...) {
  return std::current_exception();
}

/// The limit is applied at load time, before any dispatch. `check_isa_limit` throws its error.
const std::exception_ptr kIsaLimitError = apply_isa_limit();

void check_isa_limit() {
  if (kIsaLimitError) std::rethrow_exception(kIsaLimitError);
}

#if HWY_ARCH_X86
bool has_isa(dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }

/// Linux requires a process to request the tile registers (see its guide to XSTATE features).
bool request_amx_state() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

}  // namespace

HWY_EXPORT(get_target_features);
HWY_EXPORT(get_target);

CpuFeatures detect_cpu_features(int64_t highway_target) {
  check_isa_limit();
#if HWY_ARCH_X86
  const bool has_avx512_vnni = highway_target == HWY_AVX3_DL;
  return {
      .is_x86 = true,
      .is_amd = __builtin_cpu_is("amd") != 0,
      .has_int8_dot_product =
          has_isa(dnnl_cpu_isa_avx512_core_vnni) || has_isa(dnnl_cpu_isa_avx2_vnni),
      .has_avx512_vnni = has_avx512_vnni,
      .has_avx512_bf16 = has_isa(dnnl_cpu_isa_avx512_core_bf16),
      .has_amx = has_avx512_vnni && has_isa(dnnl_cpu_isa_avx512_core_amx) && request_amx_state()};
#else
  CpuFeatures features{};
  features.has_int8_dot_product = highway_target == HWY_NEON;
  return features;
#endif
}

const CpuFeatures& get_cpu_features() { return HWY_DYNAMIC_DISPATCH(get_target_features)(); }

std::string_view instruction_set() {
  check_isa_limit();
  const int64_t target = HWY_DYNAMIC_DISPATCH(get_target)();
  if ((target & HWY_ALL_NEON) != 0) return target == HWY_NEON ? "NEON_DOTPROD" : "NEON";
  return hwy::TargetName(target);
}

}  // namespace gnomon
#endif
