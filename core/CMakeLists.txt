lamina_library(core
  device.cpp
  element_format.cpp
  encoding.cpp
  fields.cpp
  files.cpp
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
