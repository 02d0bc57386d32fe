find_package(CLI11 CONFIG REQUIRED)
find_path(BEAST_INCLUDE_DIR boost/beast.hpp REQUIRED)

file(GLOB option_sources CONFIGURE_DEPENDS cli/options/*.cpp)
add_library(gnomon_cli_options OBJECT ${option_sources})
target_link_libraries(gnomon_cli_options PRIVATE gnomon_support CLI11::CLI11)
# Argument parsing is not performance-critical, and CLI11 takes twice as long to compile at -O3.
target_compile_options(gnomon_cli_options PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
enable_unity_build(gnomon_cli_options)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp mcp/*.cpp server/*.cpp service/*.cpp server/http/*.cpp)
add_executable(gnomon_cli ${cli_sources})
set_target_properties(gnomon_cli PROPERTIES OUTPUT_NAME gnomon RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(gnomon_cli SYSTEM PRIVATE ${BEAST_INCLUDE_DIR})
target_link_libraries(gnomon_cli PRIVATE gnomon_cli_options gnomon_support fmt::fmt)
add_dependencies(gnomon_cli gnomon_extractor)
precompile_common_headers(gnomon_cli)
enable_unity_build(gnomon_cli)
