lamina_test(core core_test.cpp pool_test.cpp)
target_link_libraries(core_test PRIVATE ZLIB::ZLIB)

# Sanitizers cannot be mixed, and their allocators do not outlive a fork.
if(TARGET lamina_cli AND NOT LAMINA_SANITIZE)
  lamina_test(host host_test.cpp)
  target_link_libraries(host_test PRIVATE lamina::loaders ${CMAKE_DL_LIBS})
  # GCC 12's ThreadSanitizer cannot cope with the wide random addresses of recent kernels.
  lamina_test(pool_races pool_test.cpp ../../core/threads.cpp ../../core/worker_pool.cpp
    LAUNCHER setarch -R)
  target_compile_options(pool_races_test PRIVATE -fsanitize=thread)
  target_link_options(pool_races_test PRIVATE -fsanitize=thread)
endif()
