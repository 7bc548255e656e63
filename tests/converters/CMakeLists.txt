add_library(lamina_converters_support STATIC ../support/dl4j.cpp foreign.cpp)
lamina_configure(lamina_converters_support)
lamina_build_quickly(lamina_converters_support 0)
target_link_libraries(lamina_converters_support
  PUBLIC lamina_test_support lamina::converters PRIVATE PkgConfig::LAMINA_FORMATS)
lamina_test(converters
  dl4j_images_test.cpp dl4j_sequences_test.cpp dl4j_test.cpp half_models_test.cpp
  mirrored_test.cpp
  onnx_images_test.cpp onnx_sequences_export_test.cpp onnx_sequences_import_test.cpp onnx_test.cpp)
target_link_libraries(converters_test PRIVATE lamina_converters_support)
add_dependencies(converters_test lamina_cli)
