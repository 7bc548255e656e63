# The objects are apart from the library, whose users need no C++, and the Python package links them
# again with the program.
add_library(lamina_c_objects OBJECT
  arguments.cpp
  arrays_for_network.cpp
  boundary.cpp
  call.cpp
  commands.cpp
  evaluation.cpp
  fit.cpp
  handles.cpp
  network.cpp
  prediction.cpp
  result.cpp
  run_relay.cpp
  shared_network.cpp)
lamina_configure(lamina_c_objects)
lamina_build_quickly(lamina_c_objects 1)
target_include_directories(lamina_c_objects PRIVATE include)
target_link_libraries(lamina_c_objects PUBLIC lamina_commands)
if(NOT LAMINA_INSTALL)
  set_target_properties(lamina_c_objects PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# Makes a shared library of the objects, which exports only the API.
function(lamina_c_library target)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:lamina_c_objects>)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
  if(NOT LAMINA_SANITIZE) # Clang leaves a sanitizer's symbols to the program
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

lamina_c_library(lamina_c)
# The soname changes only if the binary interface breaks, which it must not.
file(STRINGS include/lamina/lamina.h api_version REGEX "^#define LAMINA_C_API_VERSION")
string(REGEX MATCH "[0-9]+$" api_version ${api_version})
set_target_properties(lamina_c PROPERTIES SOVERSION 1 VERSION 1.${api_version}.0
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(lamina_c INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
lamina_component(c lamina_c)
lamina_install(DIRECTORY include/ TYPE INCLUDE)
