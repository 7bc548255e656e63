# Optional, and apart from lamina::lamina, so that a program that predicts needs none of these.
lamina_find_dependencies(converters missing)
if(missing)
  message(STATUS "Lamina's converters are left out: they need ${missing}")
  return()
endif()
find_path(LAMINA_ONNX_INCLUDE_DIR onnx/onnx_pb.h REQUIRED)

# The ONNX table. Each entry has onnx/layers/<name>.cpp, which defines add_<name>(OnnxTable&).
set(onnx_layers
  activation
  add
  attention
  batch_norm
  channel_shuffle
  class_token
  concat
  conv_transpose
  convolution
  dense
  dropout
  embedding
  excerpt
  global_pool
  group_norm
  layer_norm
  loss
  lrn
  multiply
  pool
  recurrent
  reshape
  scale
  upsample
)

foreach(name IN LISTS onnx_layers)
  list(APPEND onnx_sources onnx/layers/${name}.cpp)
  string(APPEND onnx_declarations "void add_${name}(OnnxTable& table);\n")
  string(APPEND onnx_calls "  add_${name}(table);\n")
endforeach()
configure_file(onnx/layer_list.cpp.in onnx_layer_list.cpp @ONLY)

lamina_library(converters COMPONENT
  ${onnx_sources}
  ${CMAKE_CURRENT_BINARY_DIR}/onnx_layer_list.cpp
  arrays.cpp
  dl4j/archive.cpp
  dl4j/assembly.cpp
  dl4j/import.cpp
  dl4j/input_shape.cpp
  dl4j/layers.cpp
  dl4j/normaliser.cpp
  dl4j/parameters.cpp
  dl4j/settings.cpp
  dl4j/stream.cpp
  dl4j/training.cpp
  draft.cpp
  fixed_layers.cpp
  mirrored.cpp
  model_output.cpp
  padding.cpp
  preprocessing.cpp
  task.cpp
  onnx/constants.cpp
  onnx/ending.cpp
  onnx/export.cpp
  onnx/file.cpp
  onnx/folding.cpp
  onnx/geometry.cpp
  onnx/graph_preprocessing.cpp
  onnx/import.cpp
  onnx/input_layouts.cpp
  onnx/layer_writer.cpp
  onnx/operators.cpp
  onnx/part_count.cpp
  onnx/patterns.cpp
  onnx/rearranging.cpp
  onnx/repairs.cpp
  onnx/resizing.cpp
  onnx/selection.cpp
  onnx/simplify.cpp
  onnx/table.cpp
  onnx/translation.cpp
  onnx/unrolled.cpp
  onnx/view.cpp
  onnx/windows.cpp)
lamina_build_quickly(lamina_converters 1)
target_compile_definitions(lamina_converters PRIVATE
  ONNX_ML=1 ONNX_NAMESPACE=onnx LAMINA_VERSION="${PROJECT_VERSION}")
target_include_directories(lamina_converters SYSTEM PRIVATE ${LAMINA_ONNX_INCLUDE_DIR})
target_link_libraries(lamina_converters
  PUBLIC lamina PRIVATE lamina::libonnx_proto PkgConfig::LAMINA_FORMATS)
