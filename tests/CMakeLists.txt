find_package(Catch2 2.13 REQUIRED)

# Catch's implementation can be included only once in a unit, and must come first.
set_property(SOURCE support/main.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
add_library(lamina_test_support STATIC
  support/files.cpp
  support/main.cpp
  support/networks.cpp
  support/random_networks.cpp
  support/sequences.cpp)
lamina_configure(lamina_test_support)
lamina_build_quickly(lamina_test_support 0)
target_link_libraries(lamina_test_support PUBLIC lamina::lamina Catch2::Catch2)
target_compile_definitions(lamina_test_support PRIVATE
  LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  LAMINA_PROGRAM="${PROJECT_BINARY_DIR}/lamina")

# One test program, <name>_test, as one CTest test. Its sources may be followed by a LAUNCHER.
function(lamina_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" LAUNCHER)
  add_executable(${name}_test ${test_UNPARSED_ARGUMENTS})
  lamina_configure(${name}_test)
  lamina_build_quickly(${name}_test 0)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE lamina_test_support)
  add_test(NAME ${name} COMMAND
    ${test_LAUNCHER} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${name}_test>)
endfunction()

# Each folder tests the source folder of its name.
add_subdirectory(core)
add_subdirectory(layers)
add_subdirectory(optim)
add_subdirectory(data)
add_subdirectory(cpu_helpers)
add_subdirectory(nn)
add_subdirectory(validation)
if(NOT TARGET lamina_cli)
  return() # a cross build stops here
endif()

add_library(lamina_test_pictures STATIC support/pictures.cpp)
lamina_configure(lamina_test_pictures)
lamina_build_quickly(lamina_test_pictures 0)
target_link_libraries(lamina_test_pictures PUBLIC lamina::loaders ZLIB::ZLIB
  lamina::libjpeg lamina::libpng lamina::libtiff lamina::libwebp)

add_subdirectory(loaders)
add_subdirectory(training)
add_subdirectory(cli)
add_subdirectory(bindings)
add_subdirectory(examples)
add_subdirectory(package)
add_subdirectory(compatibility)
if(TARGET lamina_converters)
  add_subdirectory(converters)
  add_subdirectory(fuzz)
endif()
if(TARGET lamina_cudnn)
  add_subdirectory(cudnn_helpers)
endif()
if(TARGET lamina::mpi)
  add_subdirectory(cluster)
endif()

add_test(NAME includes COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/includes.cmake)
add_test(NAME type_names COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/type_names.cmake)

if(TARGET kernel_benchmarks)
  # A few small cases must pass their checks. Nothing depends on their times.
  set(small_cases "convolution/12x" "half_convolution/13x" "tile_assembly/" "softmax/32x" "top_k/32x" "scalar/[a-z]+/256/")
  list(JOIN small_cases "|" small_cases)
  add_test(NAME benchmarks COMMAND kernel_benchmarks "--benchmark_filter=^(${small_cases})"
    --benchmark_repetitions=2 --benchmark_min_time=0.0001)
endif()
