add_executable(gnomon_fuzz document_targets.cpp targets.cpp)
set_target_properties(gnomon_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(gnomon_fuzz PRIVATE gnomon_extractors gnomon_static fmt::fmt simdutf::simdutf)
target_link_options(gnomon_fuzz PRIVATE -fsanitize=fuzzer)
