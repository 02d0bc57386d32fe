# The kernel, search and tokenizer tests, cross-compiled and run under QEMU by `./dev test-arm`.
# It is a separate project so that it needs only those directories' dependencies.
cmake_minimum_required(VERSION 3.25)
project(gnomon_arm_tests LANGUAGES CXX)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../)
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
include(${root}cmake/compile_options.cmake)
include(${root}cmake/highway.cmake)
include(${root}cmake/precompiled_headers.cmake)
include(${root}cmake/unity_build.cmake)

find_package(CURL REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(simdjson CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
link_libraries(gnomon_highway CURL::libcurl fmt::fmt ICU::uc OpenSSL::Crypto simdjson::simdjson
  Threads::Threads ZLIB::ZLIB)
foreach(name onig simdutf sqlite3 utf8proc xxhash)
  find_library(${name}_library ${name} REQUIRED)
  link_libraries(${${name}_library})
endforeach()

set(googletest ${debian_prefix}/src/googletest/googletest)
include_directories(${root}include ${root}src ${root}tests)
include_directories(SYSTEM ${debian_prefix}/include ${googletest} ${googletest}/include)

# Adds an object library of the CPU sources that match the glob patterns in ARGN.
function(add_objects target optimization_flag)
  list(TRANSFORM ARGN PREPEND ${root})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX "/cuda/|/src/formats/sqlite|/onednn_[^/]*$")
  add_library(${target} OBJECT ${sources})
  target_compile_options(${target} PRIVATE ${optimization_flag} -ffunction-sections -fdata-sections)
  precompile_common_headers(${target})
  enable_unity_build(${target})
endfunction()

# Optimization pays for its compile time only in code where the emulator spends its time.
add_objects(optimized -O1
  src/core/*.cpp src/kernels/*.cpp src/search/*.cpp src/encoder/cpu/*.cpp src/no_cuda.cpp
  tests/encoder/*.cpp tests/search/*.cpp)
add_objects(unoptimized -O0
  src/formats/*.cpp src/hub/*.cpp src/keywords/*.cpp src/tokenizer/*.cpp
  src/encoder/padded_weights.cpp src/encoder/pooling.cpp src/encoder/precision.cpp
  src/encoder/relative_position_bias.cpp src/encoder/rope.cpp src/encoder/transformer.cpp
  tests/keywords/*.cpp tests/tokenizer/*.cpp)

add_executable(gnomon_tests ${googletest}/src/gtest-all.cc ${googletest}/src/gtest_main.cc
  $<TARGET_OBJECTS:optimized> $<TARGET_OBJECTS:unoptimized>)
# This also discards the references to directories that are not built.
target_link_options(gnomon_tests PRIVATE LINKER:--gc-sections)

set(skipped_tests *cuda *GpuSearch*)
if(NOT DEFINED ENV{GNOMON_THOROUGH})
  # These are the slowest under emulation.
  list(APPEND skipped_tests *IsIndependentOfBatchSizes* *LargeAdversarialData* *RandomMutations*
    *FindsLargeGroups* IndexFile.Concurrent* RecallTarget.HoldsForExtreme* IvfGraph.FindsHits*)
endif()
list(JOIN skipped_tests ":" skipped_tests)

enable_testing()
# Graviton2's core, which has dot products but neither bf16 nor i8mm.
foreach(shard RANGE 3)
  add_test(NAME neoverse-n1-${shard} COMMAND gnomon_tests --gtest_filter=-${skipped_tests})
  set_property(TEST neoverse-n1-${shard}
    PROPERTY ENVIRONMENT QEMU_CPU=neoverse-n1 GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX=${shard})
endforeach()
# The first Graviton's core, on which a dot product instruction raises SIGILL.
add_test(NAME cortex-a72 COMMAND gnomon_tests --gtest_filter=SearchPortability*:Linear.Int8Matches*)
set_property(TEST cortex-a72 PROPERTY ENVIRONMENT QEMU_CPU=cortex-a72)
