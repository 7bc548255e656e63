file(GLOB cases CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
lamina_test(loaders ${cases})
target_link_libraries(loaders_test PRIVATE lamina::training lamina_test_pictures)
add_dependencies(loaders_test lamina_cli)
set_tests_properties(loaders PROPERTIES COST 100) # it starts early, as the longest under the sanitizers
