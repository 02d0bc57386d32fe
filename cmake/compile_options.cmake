set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# Contraction would let the compiler round differently from one instruction set to the next.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;-ffp-contract=off;-fno-math-errno;-fno-plt>")
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # char is unsigned on Arm. Text handling and stored hashes must not depend on the CPU.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsigned-char>")
endif()
# A project that names no build type would otherwise get unoptimized kernels.
add_compile_options("$<$<CONFIG:>:-O3;-DNDEBUG>")
