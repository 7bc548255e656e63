lamina_test(core core_test.cpp half_test.cpp pool_test.cpp)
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

  # One plugin in the two ways in which users build them. It takes none of Lamina's own settings.
  lamina_test(plugin plugin_test.cpp)
  target_link_libraries(plugin_test PRIVATE ${CMAKE_DL_LIBS})
  function(lamina_test_plugin name macro)
    add_library(${name}_object OBJECT plugin.cpp)
    target_compile_options(${name}_object PRIVATE -fPIC ${ARGN})
    target_link_libraries(${name}_object PUBLIC lamina::lamina)
    add_library(${name} MODULE)
    target_link_libraries(${name} PRIVATE ${name}_object)
    target_compile_definitions(plugin_test PRIVATE
      ${macro}="$<TARGET_FILE:${name}>" ${macro}_OBJECT="$<TARGET_OBJECTS:${name}_object>")
    add_dependencies(plugin_test ${name})
  endfunction()
  lamina_test_plugin(lamina_hidden_plugin HIDDEN_PLUGIN -O2 -fvisibility=hidden)
  lamina_test_plugin(lamina_plain_plugin PLAIN_PLUGIN -O0)
endif()
