# The installed tree's CMake package, pkg-config file, manual and examples, and CPack's settings.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lamina)
get_property(components GLOBAL PROPERTY LAMINA_COMPONENTS)
foreach(component core ${components})
  install(EXPORT lamina-${component}-targets NAMESPACE lamina:: DESTINATION ${package_dir})
endforeach()
list(JOIN components ", " components)
set(generated ${PROJECT_BINARY_DIR}/package)
configure_file(cmake/lamina-config.cmake.in ${generated}/lamina-config.cmake @ONLY)
write_basic_package_version_file(${generated}/lamina-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES cmake/dependencies.cmake ${generated}/lamina-config.cmake
  ${generated}/lamina-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH prefix_from_pc_file ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
  ${CMAKE_INSTALL_PREFIX})
# lamina.pc makes these a group, because nn and validation need each other and pkg-config drops a
# library that is named twice.
set(archives validation nn cudnn_loader cpu_helpers data optim layers core)
# As for the CMake targets, a plugin that links an archive does not export it.
list(TRANSFORM archives REPLACE ".+" "-llamina_\\0 -Wl,--exclude-libs=liblamina_\\0.a")
list(JOIN archives " " archives)
configure_file(cmake/lamina.pc.in ${generated}/lamina.pc @ONLY)
install(FILES ${generated}/lamina.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

function(lamina_install_pc_file component requires libraries)
  if(TARGET lamina::${component})
    configure_file(cmake/component.pc.in ${generated}/lamina-${component}.pc @ONLY)
    install(FILES ${generated}/lamina-${component}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  endif()
endfunction()
lamina_install_pc_file(loaders lamina
  "-lcsv -lexif -ljpeg -lpng -ltiff -lutf8proc -lwebp -lwebpdemux")
lamina_install_pc_file(training lamina-loaders -lisal)

if(TARGET lamina::c)
  configure_file(cmake/lamina-c.pc.in ${generated}/lamina-c.pc @ONLY)
  install(FILES ${generated}/lamina-c.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/lamina FILES_MATCHING
  PATTERN *.json PATTERN *.c PATTERN *.cpp PATTERN fashion_photos.cpp EXCLUDE PATTERN workloads.cpp EXCLUDE)

if(NOT PROJECT_IS_TOP_LEVEL OR NOT TARGET lamina_cli)
  return()
endif()
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Lamina maintainers" CACHE STRING "Who answers for the .deb")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/deb_depends.cmake)
set(CPACK_LAMINA_PROGRAM ${PROJECT_BINARY_DIR}/lamina)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "A program that trains networks described in JSON, and the C and C++ libraries behind it.")
# What a program needs to link lamina::lamina, and then the other components.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libfmt-dev, libhwy-dev, zlib1g-dev")
string(JOIN ", " CPACK_DEBIAN_PACKAGE_SUGGESTS dataset-fashion-mnist libcsv-dev libexif-dev
  libisal-dev libjpeg-dev libonnx-dev libopenmpi-dev libpng-dev libprotobuf-dev libtiff-dev
  libutf8proc-dev libwebp-dev libzip-dev openmpi-bin)
include(CPack)
