# Programs that were written against the headers of a release. They are never edited.
if(TARGET lamina::converters AND TARGET lamina::mpi)
  add_executable(release_0_1 release_0_1.cpp)
  lamina_configure(release_0_1)
  lamina_build_quickly(release_0_1 0)
  target_link_libraries(release_0_1 PRIVATE lamina::lamina lamina::loaders lamina::converters lamina::mpi)
  add_test(NAME release_0_1 COMMAND release_0_1)
endif()
