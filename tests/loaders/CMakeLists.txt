lamina_test(loaders images_test.cpp tables_test.cpp ../support/pictures.cpp)
target_link_libraries(loaders_test PRIVATE lamina::loaders
  lamina::libjpeg lamina::libpng lamina::libwebp)
add_dependencies(loaders_test lamina_cli)
