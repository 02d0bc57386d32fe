# Compiles the sources of each directory as one translation unit, so that their headers are parsed
# and their templates optimized once. Names with internal linkage must be unique in a directory.
function(enable_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    file(STRINGS ${source} is_highway_kernel REGEX "^#include <hwy/foreach_target.h>")
    if(is_highway_kernel)
      # A Highway file includes itself for each target, and switches targets by pragma. Without
      # optimization, GCC fails to compile that after a precompiled header.
      set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
      if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
        # Scheduling before register allocation hoists a tile's loads, and spills its accumulators.
        set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -fno-schedule-insns)
      endif()
    else()
      cmake_path(GET source PARENT_PATH directory)
      cmake_path(RELATIVE_PATH directory BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(MAKE_C_IDENTIFIER ${directory} group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()
