find_package(Catch2 2.13 REQUIRED)

# Catch's implementation can be included only once in a unit, and must come first.
set_property(SOURCE support/main.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
add_library(lamina_test_support STATIC
  support/files.cpp
  support/main.cpp
  support/networks.cpp
  support/random_networks.cpp)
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
  target_link_libraries(${name}_test PRIVATE lamina_test_support)
  add_test(NAME ${name} COMMAND
    ${test_LAUNCHER} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${name}_test>)
endfunction()

lamina_test(core core_test.cpp data_test.cpp pool_test.cpp tensor_ops_test.cpp)
target_link_libraries(core_test PRIVATE ZLIB::ZLIB)
lamina_test(layers
  branches_test.cpp
  convolution_algorithms_test.cpp
  known_values_test.cpp
  layer_table_test.cpp
  memory_test.cpp
  torch_values_test.cpp)
lamina_test(network config_test.cpp model_file_test.cpp network_test.cpp training_test.cpp)
target_link_libraries(network_test PRIVATE lamina_workloads)
lamina_test(validation planted_faults_test.cpp validation_test.cpp)
lamina_test(allocation allocation_test.cpp)
if(NOT TARGET lamina_cli)
  return() # a cross build stops here
endif()

if(NOT LAMINA_SANITIZE) # sanitizers cannot be mixed, and their allocators do not outlive a fork
  lamina_test(host host_test.cpp)
  target_link_libraries(host_test PRIVATE lamina::loaders ${CMAKE_DL_LIBS})
  # GCC 12's ThreadSanitizer cannot cope with the wide random addresses of recent kernels.
  lamina_test(pool_races pool_test.cpp ../core/threads.cpp ../core/worker_pool.cpp LAUNCHER setarch -R)
  target_compile_options(pool_races_test PRIVATE -fsanitize=thread)
  target_link_options(pool_races_test PRIVATE -fsanitize=thread)
endif()

find_package(rapidcheck REQUIRED)
lamina_test(properties property_test.cpp)
target_link_libraries(properties_test PRIVATE rapidcheck)
lamina_test(custom_layers custom_layer_test.cpp layer_tester_test.cpp)
add_dependencies(custom_layers_test lamina_cli)
lamina_test(fine_tuning fine_tuning_test.cpp)
add_dependencies(fine_tuning_test lamina_cli)
lamina_test(cli cli_test.cpp limits_test.cpp schema_test.cpp test_layer_cli_test.cpp)
target_link_libraries(cli_test PRIVATE ZLIB::ZLIB)
if(LAMINA_SANITIZE)
  set_property(SOURCE limits_test.cpp PROPERTY COMPILE_DEFINITIONS LAMINA_SANITIZED)
endif()
add_dependencies(cli_test lamina_cli)
lamina_test(loaders images_test.cpp tables_test.cpp support/pictures.cpp)
target_link_libraries(loaders_test PRIVATE lamina::loaders
  lamina::libjpeg lamina::libpng lamina::libwebp)
add_dependencies(loaders_test lamina_cli)
lamina_test(run run_test.cpp)
add_dependencies(run_test lamina_cli)
target_compile_definitions(run_test PRIVATE LAMINA_PROGRAM="$<TARGET_FILE:lamina_cli>")
target_include_directories(run_test SYSTEM PRIVATE ${LAMINA_PROTOZERO_INCLUDE_DIR})
target_link_libraries(run_test PRIVATE lamina::loaders)
if(TARGET lamina_converters)
  add_library(lamina_dl4j_support STATIC support/dl4j.cpp)
  lamina_configure(lamina_dl4j_support)
  lamina_build_quickly(lamina_dl4j_support 0)
  target_link_libraries(lamina_dl4j_support
    PUBLIC lamina_test_support lamina::converters PRIVATE PkgConfig::LAMINA_FORMATS)
  add_subdirectory(fuzz)
  lamina_test(converters dl4j_test.cpp onnx_test.cpp)
  target_link_libraries(converters_test PRIVATE lamina_dl4j_support)
  add_dependencies(converters_test lamina_cli)
endif()

add_test(NAME custom_layer_example COMMAND custom_layer)
add_test(NAME includes COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/includes.cmake)
add_test(NAME readme COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/readme_test.sh ${PROJECT_BINARY_DIR})
add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package_test.sh ${PROJECT_BINARY_DIR})
set_tests_properties(readme package PROPERTIES SKIP_RETURN_CODE 77 RUN_SERIAL ON)

if(TARGET kernel_benchmarks)
  # A few small cases must pass their checks. Nothing depends on their times.
  set(small_cases "convolution/12x" "tile_assembly/" "softmax/32x" "top_k/32x" "scalar/[a-z]+/256/")
  list(JOIN small_cases "|" small_cases)
  add_test(NAME benchmarks COMMAND kernel_benchmarks "--benchmark_filter=^(${small_cases})"
    --benchmark_repetitions=2 --benchmark_min_time=0.0001)
endif()

if(TARGET lamina_cudnn)
  add_subdirectory(cudnn)
endif()

if(TARGET lamina::mpi)
  lamina_test(ranks ranks_test.cpp)
  add_dependencies(ranks_test lamina_cli)
  target_link_libraries(ranks_test PRIVATE lamina::loaders)
  target_compile_definitions(ranks_test PRIVATE
    LAMINA_PROGRAM="$<TARGET_FILE:lamina_cli>" LAMINA_LAUNCHER="${MPIEXEC_EXECUTABLE}")
  if(TARGET lamina_cudnn_stand_in)
    add_dependencies(ranks_test lamina_cudnn_stand_in)
    target_compile_definitions(ranks_test PRIVATE
      STAND_IN_MODULE="$<TARGET_FILE:lamina_cudnn_stand_in>")
  endif()
  lamina_test(communicator communicator_test.cpp LAUNCHER ${MPIEXEC_EXECUTABLE} -n 3)
  target_link_libraries(communicator_test PRIVATE lamina::mpi)
  set(mpi_tests ranks communicator)
  if(TARGET distributed_convolution)
    add_test(NAME distributed_convolution COMMAND ${MPIEXEC_EXECUTABLE} -n 3
      $<TARGET_FILE:distributed_convolution> 2 5 9 8 7 3 2 1 2 2 2 --validate)
    set_tests_properties(distributed_convolution PROPERTIES PASS_REGULAR_EXPRESSION "\nVALID\n")
    list(APPEND mpi_tests distributed_convolution)
  endif()
  # More ranks than cores, on this machine alone and perhaps as root. Open MPI itself leaks.
  set(environment OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_plm=isolated OMPI_ALLOW_RUN_AS_ROOT=1
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 ASAN_OPTIONS=detect_leaks=0)
  set_tests_properties(${mpi_tests} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endif()
