find_package(GTest CONFIG REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(gnomon_tests ${test_sources})
set_target_properties(gnomon_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(gnomon_tests PRIVATE .)
target_compile_options(gnomon_tests PRIVATE -O1)
target_link_libraries(gnomon_tests PRIVATE gnomon_static gnomon_highway fmt::fmt GTest::gtest_main)
add_test(NAME gnomon_tests COMMAND gnomon_tests)
