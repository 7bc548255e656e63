lamina_test(run fine_tuning_test.cpp half_precision_test.cpp left_out_test.cpp library_test.cpp
  run_test.cpp schedules_test.cpp)
add_dependencies(run_test lamina_cli)
target_compile_definitions(run_test PRIVATE LAMINA_PROGRAM="$<TARGET_FILE:lamina_cli>")
target_include_directories(run_test SYSTEM PRIVATE ${LAMINA_PROTOZERO_INCLUDE_DIR})
target_link_libraries(run_test PRIVATE lamina::training)

lamina_test(jobs budget_test.cpp forecasts_test.cpp importance_test.cpp leaks_test.cpp members_test.cpp
  mirroring_test.cpp rich_inputs_test.cpp plain_text_test.cpp
  rare_class_test.cpp series_test.cpp splits_test.cpp table_text_test.cpp table_trials_test.cpp)
add_dependencies(jobs_test lamina_cli)
target_link_libraries(jobs_test PRIVATE lamina::training lamina_test_pictures)
