# What find_package(lamina) needs in an installed tree.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lamina)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/lamina-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(EXPORT lamina NAMESPACE lamina:: FILE lamina-targets.cmake DESTINATION ${package_dir})
install(FILES cmake/lamina-config.cmake cmake/dependencies.cmake cmake/openblas.cmake
  ${PROJECT_BINARY_DIR}/lamina-config-version.cmake DESTINATION ${package_dir})
