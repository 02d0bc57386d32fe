# Its peak throughput is that of oneDNN, which the library itself uses only on x86.
find_package(dnnl CONFIG REQUIRED)

file(GLOB bench_sources CONFIGURE_DEPENDS *.cpp)
add_executable(gnomon_bench ${bench_sources})
set_target_properties(gnomon_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(gnomon_bench PRIVATE gnomon_static DNNL::dnnl fmt::fmt)
