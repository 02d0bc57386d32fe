cmake_minimum_required(VERSION 3.25)

file(STRINGS include/gnomon/version.h version_line REGEX kVersion)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(gnomon VERSION ${version} LANGUAGES CXX)

option(GNOMON_COMMAND "Build the command line" ${PROJECT_IS_TOP_LEVEL})
option(GNOMON_PYTHON "Build the Python module" OFF)
option(GNOMON_TESTS "Build the tests and benchmarks" OFF)
option(GNOMON_FUZZ "Build the libFuzzer targets" OFF)
option(GNOMON_NATIVE "Build kernels only for this machine's CPU and GPUs" OFF)

set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/compile_options.cmake)
include(cmake/dependencies.cmake)
include(cmake/highway.cmake)
include(cmake/precompiled_headers.cmake)
include(cmake/unity_build.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/src/extractors/(pdf/)?[^/]*$")
if(NOT onednn_libraries)
  list(FILTER library_sources EXCLUDE REGEX "/onednn_[^/]*$")
endif()
include(cmake/cuda.cmake)
set(libraries
  gnomon_highway gnomon_onnxruntime gnomon_yaml CURL::libcurl ${onednn_libraries} fmt::fmt OpenSSL::Crypto
  PkgConfig::oniguruma PkgConfig::utf8proc PkgConfig::xxhash simdjson::simdjson simdutf::simdutf ${sqlite} Threads::Threads
  ICU::uc ZLIB::ZLIB ${cuda_libraries})

# For gnomon's own programs. It also exposes the private headers.
add_library(gnomon_static STATIC ${library_sources})
target_include_directories(gnomon_static PUBLIC include src)
target_link_libraries(gnomon_static PRIVATE ${libraries})
precompile_common_headers(gnomon_static)
enable_unity_build(gnomon_static)

add_library(gnomon_shared SHARED $<TARGET_OBJECTS:gnomon_static>)
add_library(gnomon::gnomon ALIAS gnomon_shared)
set_target_properties(gnomon_shared PROPERTIES
  OUTPUT_NAME gnomon EXPORT_NAME gnomon LINKER_LANGUAGE CXX
  VERSION ${version} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(gnomon_shared PUBLIC cxx_std_20)
target_include_directories(gnomon_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gnomon_shared PRIVATE ${libraries})
target_link_options(gnomon_shared PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

include(cmake/extractors.cmake)

# For FetchContent. cmake/gnomon-config.cmake defines the same function for find_package.
function(gnomon_install_runtime)
  install(TARGETS gnomon_shared LIBRARY DESTINATION lib ${ARGN})
  install(TARGETS gnomon_extractor RUNTIME DESTINATION bin ${ARGN})
endfunction()

if(GNOMON_COMMAND OR GNOMON_PYTHON)
  add_subdirectory(apps/support)
endif()
if(GNOMON_COMMAND)
  add_subdirectory(apps)
  include(cmake/install.cmake)
endif()
if(GNOMON_PYTHON)
  add_subdirectory(python)
endif()
if(GNOMON_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
if(GNOMON_FUZZ)
  add_subdirectory(fuzz)
endif()
