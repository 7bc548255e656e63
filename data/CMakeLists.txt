lamina_library(data array_file.cpp column_code.cpp data_fields.cpp data_set.cpp idx.cpp
  image_config.cpp label_coding.cpp mask_config.cpp npy.cpp
  table_config.cpp)
target_link_libraries(lamina_data PUBLIC lamina_core PRIVATE ZLIB::ZLIB)
