lamina_test(network
  branches_test.cpp
  config_test.cpp
  figures_test.cpp
  fit_test.cpp
  in_memory_test.cpp
  memory_test.cpp
  model_file_test.cpp
  network_test.cpp
  own_loops_test.cpp
  precision_test.cpp
  summary_test.cpp
  task_test.cpp
  training_test.cpp)
target_link_libraries(network_test PRIVATE lamina_workloads)
lamina_test(sequences lengths_test.cpp stepping_test.cpp)
lamina_test(allocation allocation_test.cpp)

if(TARGET lamina_cli)
  find_package(rapidcheck REQUIRED)
  lamina_test(properties property_test.cpp)
  target_link_libraries(properties_test PRIVATE rapidcheck)
  lamina_test(fine_tuning backbones_test.cpp fine_tuning_test.cpp)
  add_dependencies(fine_tuning_test lamina_cli)
endif()
