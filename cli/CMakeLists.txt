if(NOT TARGET lamina::training)
  message(FATAL_ERROR "The program needs the loaders and the trainer. scripts/build installs their libraries")
endif()
find_package(CLI11 REQUIRED)

# All that is the same whichever optional parts are built; see optional_parts.hpp.
add_library(lamina_commands OBJECT
  bench.cpp
  console.cpp
  eval.cpp
  flags.cpp
  generate.cpp
  info.cpp
  init.cpp
  launch.cpp
  main.cpp
  options.cpp
  predict.cpp
  progress.cpp
  signals.cpp
  summary.cpp
  test_layer.cpp
  trace.cpp
  train.cpp
  validate.cpp)
lamina_configure(lamina_commands)
lamina_build_quickly(lamina_commands 1)
target_link_libraries(lamina_commands PUBLIC lamina::training PRIVATE CLI11::CLI11)

add_executable(lamina_cli)
lamina_configure(lamina_cli)
lamina_build_quickly(lamina_cli 1)
target_link_libraries(lamina_cli PRIVATE lamina_commands)
set_target_properties(lamina_cli PROPERTIES
  OUTPUT_NAME lamina
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH_USE_LINK_PATH ON)
lamina_install(TARGETS lamina_cli)
lamina_install(FILES completion.bash RENAME lamina
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# Links <source>.cpp and lamina::<part> if that part is built, or else no_<source>.cpp. Where it is
# built, the stand-in is still compiled, so that warnings and the lint reach it.
function(lamina_optional_part part source)
  add_library(lamina_no_${source} OBJECT no_${source}.cpp)
  lamina_configure(lamina_no_${source})
  target_link_libraries(lamina_no_${source} PRIVATE lamina)
  if(TARGET lamina::${part})
    target_sources(lamina_cli PRIVATE ${source}.cpp)
    target_link_libraries(lamina_cli PRIVATE lamina::${part})
  else()
    target_link_libraries(lamina_cli PRIVATE lamina_no_${source})
  endif()
endfunction()
lamina_optional_part(mpi mpi)
lamina_optional_part(converters convert)
if(TARGET lamina_cudnn)
  add_dependencies(lamina_cli lamina_cudnn) # the module that it loads
endif()
