find_package(CURL 7.87 REQUIRED)
find_package(fmt 10 CONFIG REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(simdjson CONFIG REQUIRED)
find_package(simdutf CONFIG REQUIRED)
# Earlier releases can lose a commit when two connections share a write-ahead log.
find_package(SQLite3 3.51.3 REQUIRED)
# CMake 4.3 renamed this target.
set(sqlite $<IF:$<TARGET_EXISTS:SQLite3::SQLite3>,SQLite3::SQLite3,SQLite::SQLite3>)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# Other CPUs use gnomon's own GEMM kernels in every precision.
set(onednn_libraries "")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  find_package(dnnl CONFIG REQUIRED)
  find_package(OpenMP REQUIRED)
  set(onednn_libraries DNNL::dnnl OpenMP::OpenMP_CXX)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(oniguruma REQUIRED IMPORTED_TARGET oniguruma)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

find_path(YAML_INCLUDE_DIR yaml.h REQUIRED)
find_library(YAML_LIBRARY NAMES libyaml.a yaml REQUIRED)
add_library(gnomon_yaml INTERFACE)
target_include_directories(gnomon_yaml SYSTEM INTERFACE ${YAML_INCLUDE_DIR})
target_link_libraries(gnomon_yaml INTERFACE ${YAML_LIBRARY})

# Only its headers: the library is loaded when a graph first needs it.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h REQUIRED
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
add_library(gnomon_onnxruntime INTERFACE)
target_include_directories(gnomon_onnxruntime SYSTEM INTERFACE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(gnomon_onnxruntime INTERFACE ${CMAKE_DL_LIBS})
