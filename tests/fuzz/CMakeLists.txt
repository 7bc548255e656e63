add_library(lamina_fuzzed_parsers STATIC
  c_calls.cpp edits.cpp models.cpp parsers.cpp pictures.cpp proposals.cpp published.cpp seeds.cpp)
lamina_configure(lamina_fuzzed_parsers)
lamina_build_quickly(lamina_fuzzed_parsers 0)
target_link_libraries(lamina_fuzzed_parsers PUBLIC lamina_converters_support lamina::training lamina_test_pictures)
# The objects, because libFuzzer would not see into a shared library that hides its symbols.
target_link_libraries(lamina_fuzzed_parsers PRIVATE lamina_c_objects)
target_include_directories(lamina_fuzzed_parsers PRIVATE ${PROJECT_SOURCE_DIR}/bindings/c/include)

lamina_test(fuzz_seeds seeds_test.cpp)
target_link_libraries(fuzz_seeds_test PRIVATE lamina_fuzzed_parsers)

# Every build compiles the entry point, but only one made by scripts/fuzz can link it.
add_library(lamina_fuzz_entry OBJECT entry.cpp)
lamina_configure(lamina_fuzz_entry)
target_link_libraries(lamina_fuzz_entry PRIVATE lamina_fuzzed_parsers)
if(LAMINA_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE lamina_fuzz_entry lamina_fuzzed_parsers)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
