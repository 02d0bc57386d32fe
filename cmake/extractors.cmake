# The parsers of document formats run in the worker process gnomon-extractor, and only it links
# their libraries.
pkg_check_modules(libxml2 REQUIRED IMPORTED_TARGET libxml-2.0>=2.14)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
# conda-forge has PDFium only inside the Python package pypdfium2.
file(GLOB pdfium_directories ${libzip_PREFIX}/lib/python3.*/site-packages/pypdfium2_raw)
list(REVERSE pdfium_directories)
find_library(PDFIUM_LIBRARY pdfium REQUIRED HINTS ${pdfium_directories})

file(GLOB_RECURSE extractor_sources CONFIGURE_DEPENDS src/extractors/*.cpp)
list(FILTER extractor_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(gnomon_extractors STATIC ${extractor_sources})
target_link_libraries(gnomon_extractors PUBLIC gnomon_static fmt::fmt simdutf::simdutf
  PkgConfig::libxml2 PkgConfig::libzip ICU::uc ZLIB::ZLIB ${PDFIUM_LIBRARY})
enable_unity_build(gnomon_extractors)

# A unity object is linked whole. Separate objects for the files that use the embedder, and for the
# Unicode tables, keep the embedder, the tokenizer and their libraries out of the worker.
set_source_files_properties(src/documents/split_passages.cpp src/documents/splitter.cpp
  src/documents/block_splitter.cpp src/documents/token_budget.cpp
  PROPERTIES UNITY_GROUP src_documents_splitter)
add_executable(gnomon_extractor src/extractors/main.cpp src/tokenizer/unicode.cpp)
set_target_properties(gnomon_extractor PROPERTIES
  OUTPUT_NAME gnomon-extractor RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(gnomon_extractor PRIVATE gnomon_extractors PkgConfig::utf8proc)
# CMAKE_INSTALL_RPATH_USE_LINK_PATH omits a directory inside the source tree, such as .deps.
cmake_path(GET PDFIUM_LIBRARY PARENT_PATH pdfium_directory)
set_property(TARGET gnomon_extractor APPEND PROPERTY INSTALL_RPATH ${pdfium_directory})
target_link_options(gnomon_extractor PRIVATE LINKER:--as-needed,--gc-sections)

# The library finds the worker relative to its own file: see src/documents/worker_path.cpp.
add_dependencies(gnomon_shared gnomon_extractor)
if(CMAKE_LIBRARY_OUTPUT_DIRECTORY)
  add_custom_command(TARGET gnomon_shared POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy_if_different
    $<TARGET_FILE:gnomon_extractor> $<TARGET_FILE_DIR:gnomon_shared>)
endif()
