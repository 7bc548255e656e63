lamina_test(cli cli_test.cpp limits_test.cpp outputs_test.cpp schema_test.cpp test_layer_cli_test.cpp)
target_link_libraries(cli_test PRIVATE lamina::loaders ZLIB::ZLIB)
if(LAMINA_SANITIZE)
  set_property(SOURCE limits_test.cpp outputs_test.cpp
    PROPERTY COMPILE_DEFINITIONS LAMINA_SANITIZED)
endif()
add_dependencies(cli_test lamina_cli)
add_test(NAME internal_header COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
  -DWORK=${CMAKE_CURRENT_BINARY_DIR}/sources -P ${CMAKE_CURRENT_SOURCE_DIR}/internal_header_test.cmake)

if(TARGET lamina_converters)
  add_test(NAME flag_hints COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/flag_hints_test.sh)
endif()
