lamina_find_dependencies(training missing)
find_path(LAMINA_PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp)
if(NOT TARGET lamina::loaders OR missing OR NOT LAMINA_PROTOZERO_INCLUDE_DIR)
  message(STATUS "Lamina's trainer is left out: it needs the loaders, libprotozero-dev ${missing}")
  return()
endif()

file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} propose/*.cpp report/*.cpp)
lamina_library(training COMPONENT ${parts}
  best_epoch.cpp
  feature_cache.cpp
  figures.cpp
  folder.cpp
  history.cpp
  journal.cpp
  log_file.cpp
  members.cpp
  plateau_schedule.cpp
  ranks.cpp
  result.cpp
  resume.cpp
  run.cpp
  run_data.cpp
  run_ending.cpp
  run_stages.cpp
  state.cpp
  store.cpp
  system_info.cpp
  tensorboard.cpp
  thresholds.cpp
  train.cpp
  weight_average.cpp)
lamina_build_quickly(lamina_training 1)
target_include_directories(lamina_training SYSTEM PRIVATE ${LAMINA_PROTOZERO_INCLUDE_DIR})
target_link_libraries(lamina_training PUBLIC lamina_loaders PRIVATE lamina::libisal)
if(LAMINA_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Under AddressSanitizer, GCC 12 gives this warning falsely inside std::regex.
  set_property(SOURCE propose/column_survey.cpp PROPERTY COMPILE_OPTIONS -Wno-maybe-uninitialized)
endif()
