file(GLOB cases CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
lamina_test(loaders ${cases} ../support/pictures.cpp)
target_link_libraries(loaders_test PRIVATE lamina::training
  lamina::libjpeg lamina::libpng lamina::libtiff lamina::libwebp)
add_dependencies(loaders_test lamina_cli)
