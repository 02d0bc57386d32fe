include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME native)
install(TARGETS gnomon_cli gnomon_extractor DESTINATION bin)
install(TARGETS gnomon_shared EXPORT gnomon DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/ DESTINATION include)
install(EXPORT gnomon NAMESPACE gnomon:: FILE gnomon-targets.cmake DESTINATION lib/cmake/gnomon)
write_basic_package_version_file(gnomon-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/gnomon-config.cmake cmake/complete_runtime.cmake
  ${PROJECT_BINARY_DIR}/gnomon-config-version.cmake
  DESTINATION lib/cmake/gnomon)
install(FILES LICENSE DESTINATION share/gnomon)
install(DIRECTORY examples DESTINATION share/gnomon)
