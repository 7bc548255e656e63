lamina_library(core
  device.cpp
  differences.cpp
  element_format.cpp
  encoding.cpp
  fields.cpp
  files.cpp
  half.cpp
  interruption.cpp
  json.cpp
  machine.cpp
  planner.cpp
  random.cpp
  safetensors.cpp
  shape.cpp
  team.cpp
  tensor.cpp
  text.cpp
  threads.cpp
  timing.cpp
  worker_pool.cpp)
target_link_libraries(lamina_core PRIVATE Threads::Threads)
# Fused multiply-adds would make a seed's weights depend on the compiler and the processor.
set_source_files_properties(random.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
# A test links copies of these that ThreadSanitizer watches.
set_property(SOURCE threads.cpp worker_pool.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

file(STRINGS include/lamina/version.hpp numbers REGEX "^#define")
list(TRANSFORM numbers REPLACE "^#define [A-Z_]+ \"?([0-9.]+)\"?$" "\\1")
if(NOT numbers STREQUAL
    "${PROJECT_VERSION_MAJOR};${PROJECT_VERSION_MINOR};${PROJECT_VERSION_PATCH};${PROJECT_VERSION}")
  message(FATAL_ERROR "<lamina/version.hpp> does not give the project's version, ${PROJECT_VERSION}")
endif()
