# A toolchain file for the cross compiler and the libraries that `./dev test-arm` installs.
cmake_path(SET deps NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../.deps)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER ${deps}/arm-tools/bin/aarch64-conda-linux-gnu-g++)
set(CMAKE_MAKE_PROGRAM ${deps}/build/bin/ninja CACHE FILEPATH "")

set(debian_prefix ${deps}/arm-debian/usr)
set(CMAKE_PREFIX_PATH ${deps}/arm-libraries ${debian_prefix})
set(CMAKE_LIBRARY_PATH ${debian_prefix}/lib/aarch64-linux-gnu)
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
set(CMAKE_BUILD_RPATH ${deps}/arm-libraries/lib)
set(CMAKE_EXE_LINKER_FLAGS_INIT -L${deps}/arm-libraries/lib)

set(CMAKE_CROSSCOMPILING_EMULATOR
  ${deps}/arm-tools/bin/qemu-execve-aarch64 -L ${deps}/arm-tools/aarch64-conda-linux-gnu/sysroot)
