# The only code in apps/ and python/ that may include private headers, and only from src/core and
# src/formats.
file(GLOB support_sources CONFIGURE_DEPENDS *.cpp)
add_library(gnomon_support STATIC ${support_sources})
target_include_directories(gnomon_support PUBLIC ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(gnomon_support PUBLIC gnomon_static fmt::fmt PRIVATE PkgConfig::utf8proc)
enable_unity_build(gnomon_support)
