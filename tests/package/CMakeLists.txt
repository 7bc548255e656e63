add_test(NAME readme COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/readme_test.sh ${PROJECT_BINARY_DIR})
add_test(NAME tutorial COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tutorial_test.sh ${PROJECT_BINARY_DIR})
add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package_test.sh ${PROJECT_BINARY_DIR})
set_tests_properties(readme tutorial package PROPERTIES SKIP_RETURN_CODE 77 RUN_SERIAL ON)
