find_package(hwy 1.4 CONFIG REQUIRED)

# Kernels are built for the baseline, AVX2, AVX-512, and AVX-512 with VNNI, or for NEON with and
# without dot products. The other targets add no instruction that they use, and register tiles need
# vectors of a fixed size.
set(disabled_targets "(HWY_SSSE3|HWY_SSE4|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE)")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(disabled_targets "(${disabled_targets}|HWY_NEON_BF16)")
endif()

if(GNOMON_NATIVE)
  # Better targets have lower bits.
  try_run(exit_code is_compiled SOURCE_FROM_CONTENT best_target.cpp "
    #include <hwy/targets.h>
    #include <cstdio>
    int main() {
      const long long targets = hwy::SupportedTargets() & ~${disabled_targets};
      std::printf(\"%lld\", targets & -targets);
    }"
    LINK_LIBRARIES hwy::hwy RUN_OUTPUT_VARIABLE best_target)
  if(NOT is_compiled OR NOT exit_code EQUAL 0)
    message(FATAL_ERROR "GNOMON_NATIVE cannot detect this CPU's instruction set")
  endif()
  set(disabled_targets "(${disabled_targets}|((HWY_AVX2|HWY_AVX3|HWY_AVX3_DL)&~${best_target}LL))")
endif()

add_library(gnomon_highway INTERFACE)
target_link_libraries(gnomon_highway INTERFACE hwy::hwy hwy::hwy_contrib)
target_compile_definitions(gnomon_highway INTERFACE "HWY_DISABLED_TARGETS=${disabled_targets}")
