lamina_test(data data_test.cpp)
target_link_libraries(data_test PRIVATE ZLIB::ZLIB)
