lamina_test(c_api c_api_test.cpp c_rows_test.cpp c_threads_test.cpp)
target_link_libraries(c_api_test PRIVATE lamina::c Threads::Threads)
add_dependencies(c_api_test lamina_cli)

add_test(NAME c_example COMMAND c_example)
add_custom_target(c_example_test DEPENDS c_example) # the name that scripts/test builds

add_test(NAME c_symbols COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/symbols_test.sh $<TARGET_FILE:lamina_c>)

if(TARGET lamina_python)
  add_test(NAME python COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/python_test.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(python PROPERTIES SKIP_RETURN_CODE 77 COST 1000)
  add_custom_target(python_test DEPENDS lamina_python lamina_cli c_example)
endif()
