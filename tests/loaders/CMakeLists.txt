lamina_test(loaders data_sets_test.cpp images_test.cpp prediction_test.cpp
  tables_test.cpp ../support/pictures.cpp)
target_link_libraries(loaders_test PRIVATE lamina::loaders
  lamina::libjpeg lamina::libpng lamina::libwebp)
add_dependencies(loaders_test lamina_cli)
