# Installed as the entry point of find_package(gnomon).
include(${CMAKE_CURRENT_LIST_DIR}/gnomon-targets.cmake)

# CMake removes its own run path from a program at installation. This one remains, unless the
# program sets INSTALL_RPATH. It is not normalized, so the linker does not merge the two.
set_property(TARGET gnomon::gnomon APPEND PROPERTY INTERFACE_LINK_OPTIONS
  "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:INSTALL_RPATH>>>:LINKER:-rpath,${CMAKE_CURRENT_LIST_DIR}/../..>")

# CMake's own rules, such as IMPORTED_RUNTIME_ARTIFACTS, copy libgnomon.so without its companions.
cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]]
  CALL install SCRIPT [[${CMAKE_CURRENT_LIST_DIR}/complete_runtime.cmake]] ALL_COMPONENTS)")

# Installs libgnomon.so, its bundled libraries, their licences and gnomon-extractor in the caller's
# prefix. The arguments, such as COMPONENT, are passed to install().
function(gnomon_install_runtime)
  set(prefix ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../..)
  install(IMPORTED_RUNTIME_ARTIFACTS gnomon::gnomon LIBRARY DESTINATION lib ${ARGN})
  # Only the binary archive has bundled libraries.
  install(DIRECTORY ${prefix}/lib/gnomon DESTINATION lib OPTIONAL ${ARGN})
  install(PROGRAMS ${prefix}/bin/gnomon-extractor DESTINATION bin ${ARGN})
  install(DIRECTORY ${prefix}/share/gnomon DESTINATION share ${ARGN} PATTERN examples EXCLUDE)
endfunction()
