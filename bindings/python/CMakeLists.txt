# Puts the package together in python/lamina, from where the tests import it and a wheel is made.
find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
if(NOT Python3_FOUND OR NOT TARGET lamina_cli OR LAMINA_SANITIZE OR CMAKE_CROSSCOMPILING)
  message(STATUS "The Python package is left out: it needs Python 3.10 and a plain, native program")
  return()
endif()
set(package ${PROJECT_BINARY_DIR}/python/lamina)
file(MAKE_DIRECTORY ${package})

# One library holds the C API and the program, which then starts from a stub.
lamina_c_library(lamina_python_library)
target_link_libraries(lamina_python_library PRIVATE lamina_program lamina_no_mpi)
file(CONFIGURE OUTPUT program.map CONTENT "LAMINA_PROGRAM { global: lamina_program; };\n")
target_link_options(lamina_python_library PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/program.map)
set_target_properties(lamina_python_library PROPERTIES
  OUTPUT_NAME lamina LIBRARY_OUTPUT_DIRECTORY ${package})

add_executable(lamina_python_program ${PROJECT_SOURCE_DIR}/cli/main.cpp)
target_include_directories(lamina_python_program PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(lamina_python_program PRIVATE lamina_python_library)
set_target_properties(lamina_python_program PROPERTIES
  OUTPUT_NAME lamina RUNTIME_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

file(GLOB sources CONFIGURE_DEPENDS lamina/*.py lamina/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

set(classes ${package}/layers.py ${package}/schedules.py ${package}/updaters.py)
add_custom_command(OUTPUT ${classes}
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate_classes.py
    $<TARGET_FILE:lamina_python_program> ${package}
  DEPENDS generate_classes.py lamina_python_library lamina_python_program)
add_custom_target(lamina_python ALL DEPENDS ${classes})

if(SKBUILD)
  include(wheel.cmake)
endif()
