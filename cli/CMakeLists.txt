if(NOT TARGET lamina::training)
  message(FATAL_ERROR
    "The program needs the loaders and the trainer. scripts/build --packages installs their libraries")
endif()
find_package(CLI11 REQUIRED)

# All that is the same whichever optional parts are built; see optional_parts.hpp.
add_library(lamina_program OBJECT
  bench.cpp
  command_line.cpp
  console.cpp
  convert.cpp
  eval.cpp
  flags.cpp
  generate.cpp
  info.cpp
  init.cpp
  launch.cpp
  options.cpp
  predict.cpp
  signals.cpp
  summary.cpp
  test_layer.cpp
  trace.cpp
  train.cpp
  validate.cpp)
lamina_configure(lamina_program)
lamina_build_quickly(lamina_program 1)
target_link_libraries(lamina_program PUBLIC lamina_commands PRIVATE CLI11::CLI11)

add_executable(lamina_cli main.cpp)
lamina_configure(lamina_cli)
lamina_build_quickly(lamina_cli 1)
target_link_libraries(lamina_cli PRIVATE lamina_program)
set_target_properties(lamina_cli PROPERTIES
  OUTPUT_NAME lamina
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH_USE_LINK_PATH ON)
lamina_install(TARGETS lamina_cli)
lamina_install(FILES completion.bash RENAME lamina
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# The stand-in is always compiled, so that warnings and the lint reach it.
add_library(lamina_no_mpi OBJECT no_mpi.cpp)
lamina_configure(lamina_no_mpi)
target_link_libraries(lamina_no_mpi PRIVATE lamina)
if(TARGET lamina::mpi)
  target_sources(lamina_cli PRIVATE mpi.cpp)
  target_link_libraries(lamina_cli PRIVATE lamina::mpi)
else()
  target_link_libraries(lamina_cli PRIVATE lamina_no_mpi)
endif()
if(TARGET lamina_cudnn)
  add_dependencies(lamina_cli lamina_cudnn) # the module that it loads
endif()
