# Apart from lamina::lamina, so that a program that works on tensors needs none of these libraries.
lamina_find_dependencies(loaders missing)
find_path(LAMINA_STB_INCLUDE_DIR stb/stb_image_resize.h)
if(missing OR NOT LAMINA_STB_INCLUDE_DIR)
  message(STATUS "Lamina's loaders are left out: they need libstb-dev ${missing}")
  return()
endif()

lamina_library(loaders COMPONENT
  array_source.cpp
  data_sets.cpp
  examples.cpp
  file_kinds.cpp
  images/decode.cpp
  images/decode_ahead.cpp
  images/folder.cpp
  images/image_source.cpp
  images/jpeg.cpp
  images/picture.cpp
  images/pixels.cpp
  images/png.cpp
  images/thumbnail.cpp
  images/transform.cpp
  images/webp.cpp
  names.cpp
  opened_data.cpp
  predict_files.cpp
  prediction.cpp
  predictions.cpp
  split.cpp
  tables/columns.cpp
  tables/dialect.cpp
  tables/encoded_rows.cpp
  tables/number.cpp
  tables/records.cpp
  tables/sheet.cpp
  tables/table_source.cpp)
target_include_directories(lamina_loaders SYSTEM PRIVATE ${LAMINA_STB_INCLUDE_DIR})
target_link_libraries(lamina_loaders PUBLIC lamina PRIVATE ZLIB::ZLIB lamina::libcsv lamina::libexif
  lamina::libjpeg lamina::libpng lamina::libutf8proc lamina::libwebp lamina::libwebpdemux)
