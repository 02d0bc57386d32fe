# A toolchain file: Clang, with the C++ library and the dependencies of the ordinary build.
cmake_path(SET deps NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../.deps)
execute_process(COMMAND ${deps}/build/bin/g++ -dumpmachine
  OUTPUT_VARIABLE CMAKE_CXX_COMPILER_TARGET OUTPUT_STRIP_TRAILING_WHITESPACE)
set(CMAKE_CXX_COMPILER ${deps}/sanitizers/bin/clang++)
set(CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN ${deps}/build)
set(CMAKE_CXX_FLAGS_INIT
  "--no-default-config --sysroot=${deps}/build/${CMAKE_CXX_COMPILER_TARGET}/sysroot")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${deps}/build/lib -Wl,-rpath,${deps}/build/lib")

# oneDNN brings GCC's OpenMP, and gnomon only calls its functions.
set(OpenMP_CXX_FLAGS -fopenmp=libgomp CACHE STRING "")
set(OpenMP_CXX_LIB_NAMES gomp CACHE STRING "")
set(OpenMP_gomp_LIBRARY ${deps}/build/lib/libgomp.so CACHE FILEPATH "")
