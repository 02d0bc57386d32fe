find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(gnomon_python NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(gnomon_python PRIVATE gnomon_support fmt::fmt simdutf::simdutf Python::NumPy)
add_dependencies(gnomon_python gnomon_extractor)
enable_unity_build(gnomon_python)
target_link_options(gnomon_python PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS gnomon_python DESTINATION gnomon COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS gnomon_cli gnomon_extractor DESTINATION gnomon/bin COMPONENT wheel EXCLUDE_FROM_ALL)

# Make the build directory importable: put the module next to symlinks to the Python sources.
set(package ${PROJECT_BINARY_DIR}/python/gnomon)
set_target_properties(gnomon_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ../../../gnomon-extractor ${package}/bin/gnomon-extractor SYMBOLIC)
file(GLOB package_files CONFIGURE_DEPENDS gnomon/*.*)
foreach(source IN LISTS package_files)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
