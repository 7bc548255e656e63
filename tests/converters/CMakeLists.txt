add_library(lamina_dl4j_support STATIC ../support/dl4j.cpp)
lamina_configure(lamina_dl4j_support)
lamina_build_quickly(lamina_dl4j_support 0)
target_link_libraries(lamina_dl4j_support
  PUBLIC lamina_test_support lamina::converters PRIVATE PkgConfig::LAMINA_FORMATS)
lamina_test(converters dl4j_test.cpp half_models_test.cpp onnx_test.cpp)
target_link_libraries(converters_test PRIVATE lamina_dl4j_support)
add_dependencies(converters_test lamina_cli)
