# Apart from lamina::lamina, so that a program that works on tensors needs none of these libraries.
lamina_find_dependencies(loaders missing)
find_path(LAMINA_STB_INCLUDE_DIR stb/stb_image_resize.h)
if(missing OR NOT LAMINA_STB_INCLUDE_DIR)
  message(STATUS "Lamina's loaders are left out: they need libstb-dev ${missing}")
  return()
endif()

file(GLOB readers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} images/*.cpp tables/*.cpp
  text/*.cpp)
lamina_library(loaders COMPONENT ${readers}
  array_source.cpp
  characters.cpp
  data_sets.cpp
  examples.cpp
  file_kinds.cpp
  group_split.cpp
  input_shape.cpp
  input_watch.cpp
  kept_columns.cpp
  names.cpp
  opened_data.cpp
  predict_files.cpp
  prediction.cpp
  prediction_writer.cpp
  predictions.cpp
  split.cpp)
target_include_directories(lamina_loaders SYSTEM PRIVATE ${LAMINA_STB_INCLUDE_DIR})
target_link_libraries(lamina_loaders PUBLIC lamina PRIVATE ZLIB::ZLIB lamina::libcsv lamina::libexif
  lamina::libjpeg lamina::libpng lamina::libtiff lamina::libutf8proc lamina::libwebp
  lamina::libwebpdemux)
